"""Before the first step: taking the run's folder, and bringing every rank to the same state."""

import hashlib
import logging
import uuid
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, replace

import torch

from seq2lab.config.job import Job
from seq2lab.config.schema import RunPlan
from seq2lab.core.atomic import remove
from seq2lab.data.mixture import Mixture
from seq2lab.errors import UserError
from seq2lab.inference.store import write_spec
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import BACKBONE, Identity, Stage, identity_at_start, write_identity
from seq2lab.runs.kept_pairs import pairs_kept
from seq2lab.runs.trained_on import write_trained_on
from seq2lab.runs.trust import refuse_links_out, refuse_unsafe_checkpoint
from seq2lab.runs.typed import write_typed
from seq2lab.training.behaviour import measure_behaviour
from seq2lab.training.distributed import gather, on_rank_zero, rank
from seq2lab.training.state import TrainState, fine_tune, new_run, resume, stored_spec

log = logging.getLogger(__name__)


def claim_folder(job: Job, stack: ExitStack) -> Job | None:
    """Rank 0 locks its folder until `stack` closes. Returns the job as all ranks are to do it, if at all."""
    if any(config != job.config for config in gather(job.config)):
        raise UserError("The processes of this run have different settings. Give all the same command.")
    folder = job.run_folder
    claimed, path = on_rank_zero(lambda: (_lock(job, folder, stack), folder.path.absolute()))
    if path != folder.path.absolute():  # the Hydra of a further rank has made a folder of its own
        folder.remove_if_empty()
    if claimed and rank() > 0:
        claimed = replace(claimed, folder=str(path))
    if claimed and claimed.continues:
        # It is noted here, because an error on several ranks ends the process at once.
        stack.enter_context(RunFolder(path).failure_noted())
    return claimed


def _lock(job: Job, folder: RunFolder, stack: ExitStack) -> Job | None:
    if job.resuming and not job.is_trusted:
        refuse_links_out(folder.path)
        refuse_unsafe_checkpoint(folder.checkpoint)
    stack.enter_context(folder.lock())
    if job.continues and folder.is_finished:
        return None
    if not job.resuming:
        if slurm.began_before_requeue(folder.path) and folder.config.exists():
            log.info("SLURM has restarted this job, so its run continues.")
            # conf/ may have been edited meanwhile, but the corpus may lie elsewhere on this node.
            job = replace(job, config=folder.read_config() | {"data": job.config["data"]}, resuming=True)
        else:
            folder.refuse_if_used()
        slurm.mark(folder.path)
    remove(folder.failure)
    remove(folder.pruned)
    return job


def prepare_run(job: Job, plan: RunPlan, accelerator: str) -> TrainState:
    """A new run writes its config at once, to be resumable. A resumed one waits until its changes pass."""
    folder, is_trial = job.run_folder, plan.trainer.is_trial
    if is_trial and job.resuming and not job.continues:
        raise UserError("trainer.fast_dev_run tries out a new run. Leave out resume=.")
    data = {"name": plan.config["data"]["name"], **asdict(plan.corpus)}  # with absolute paths
    del data["source_kind"]
    try:
        with nullcontext(data) if is_trial else pairs_kept(data, folder.path) as data:
            plan = replace(plan, config=plan.config | {"data": data}, data=data)
            if rank() == 0 and not job.resuming and not is_trial:
                folder.write_config(plan.config)
                write_typed(folder, job.typed)
            state = _shared_state(job, plan, accelerator)
    except UserError:
        if rank() == 0 and not job.resuming:
            folder.remove_config()
        raise
    log.info("\n".join([*state.corpus.report, *_describe_shares(state)]))
    if is_trial:
        return state
    code, unchecked = on_rank_zero(lambda: _record_identity(state))  # while config.yaml is the old one
    if rank() == 0:
        write_trained_on(folder, state.corpus.trained_on, state.inherited)
        if job.resuming:
            folder.write_config(plan.config)
            # The best model gets the new settings of the search even if no better one replaces it.
            if (stored := stored_spec(folder)) and stored.search != state.model.spec.search:
                write_spec(replace(stored, search=state.model.spec.search), folder.model)
    log.info("Run folder: %s", folder.path)
    return replace(state, facts=replace(state.facts, model_code=code), unchecked=unchecked)


def _describe_shares(state: TrainState) -> list[str]:
    """How often training will see each of a mixture's corpora."""
    corpus, members = state.corpus, state.plan.corpus.members
    epochs = state.schedule.total_steps / len(state.plan.trainer.step_size.starts(corpus.epochs.lengths))
    lines, width = ["How often training will see each corpus:"], max(map(len, members))
    for (name, member), drawn in zip(members.items(), corpus.draws, strict=True):
        times, tags = epochs * drawn / corpus.by_corpus[name]["train"], ",".join(member.tags)
        seen = f"{drawn / sum(corpus.draws):6.1%} of the pairs, each {times:.3g} times"
        lines.append(f"  {name:<{width}} {seen}" + f", with the tags {tags}" * bool(tags))
    for name in state.plan.corpus.unmatched() if isinstance(state.plan.corpus, Mixture) else ():
        lines.append(f"Warning: data.corpora.{name}=null leaves out none of the corpora of data.for_each.")
    return lines if any(members) else []


def _shared_state(job: Job, plan: RunPlan, accelerator: str) -> TrainState:
    """Rank 0 goes first, and leaves the prepared corpus in the cache for the others."""
    if not all(gather(job.run_folder.path.exists())):
        raise UserError(f"Not every node sees {job.folder}. Put hydra.run.dir on a shared file system.")
    state = _state(job, plan, accelerator) if rank() == 0 else None
    first_hash = gather(state and state.corpus.corpus_hash)[0]
    state = state or _state(job, plan, accelerator)
    if state.corpus.corpus_hash != first_hash:
        raise UserError("The nodes have different corpora under the same name. Give all the same files.")
    return state


def _state(job: Job, plan: RunPlan, accelerator: str) -> TrainState:
    folder = job.run_folder
    if folder.has_lost_checkpoint():
        raise UserError(
            f"{folder.checkpoint} is gone, and starting again would overwrite the run's model. "
            f"Restore it, or start a new run from that model with init_from={folder.path}"
        )
    begin = resume if folder.checkpoint.exists() else fine_tune if plan.init_from else new_run
    state = begin(job, plan)
    state.model.source.prepare(torch.device(accelerator), state.corpus.pictures)
    return state


def _record_identity(state: TrainState) -> tuple[str, str]:
    """Returns the name of the run's code, and any error that kept it from being measured."""
    folder, config, unchecked = state.folder, state.plan.config, ""
    try:
        behaviour = measure_behaviour(state.plan, state.corpus)
        digits = " ".join(f"{number:.7g}" for number in behaviour)
        stage = Stage(state.step, config, hashlib.sha256(digits.encode()).hexdigest()[:10], behaviour)
    except Exception as error:  # if the code is at fault, training is about to show its traceback
        stage, unchecked = Stage(state.step, config, f"unchecked-{uuid.uuid4().hex[:6]}"), repr(error)
    if state.checkpoint:
        hashed = state.checkpoint.facts.model_code or "unknown"  # 0.2.0 and 0.3.0 stored this
        identity = identity_at_start(folder, state.corpus.corpus_hash, hashed).until(state.step)
        last = identity.stages[-1]
        if not last.behaviour:
            log.info("Whether the code has changed since this checkpoint cannot be checked.")
        elif not stage.has_code_of(last):
            log.warning(
                "The code of the network, the loss or the batches has changed since this checkpoint. The run "
                "goes on with the new code, so it will differ from an unbroken one."
            )
        if stage.settings != last.settings or not stage.has_code_of(last):
            identity = replace(identity, stages=[*identity.stages, stage])
    else:
        identity = replace(Identity.of(config, state.corpus.corpus_hash), stages=[stage])
        if backbone := state.model.spec.source.backbone:
            identity.facts[BACKBONE] = backbone
    write_identity(folder, identity)
    return identity.until(state.schedule.total_steps).code, unchecked
