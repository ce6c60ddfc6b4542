"""Recording a run's identity whenever it starts or resumes."""

import hashlib
import logging
import uuid
from dataclasses import replace

from seq2lab.runs.identity import BACKBONE, Identity, Stage, identity_at_start, write_identity
from seq2lab.training.behaviour import measure_behaviour
from seq2lab.training.state import TrainState

log = logging.getLogger(__name__)


def record_identity(state: TrainState) -> tuple[str, str]:
    """Returns the name of the run's code, and any error that kept it from being measured.

    A resumed run must do this before it replaces its config.yaml.
    """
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
        identity = Identity.of(config, state.corpus.corpus_hash)
        if backbone := state.model.spec.source.backbone:
            identity.facts[BACKBONE] = backbone
        identity = replace(identity, stages=[stage])
    write_identity(folder, identity)
    return identity.until(state.schedule.total_steps).code, unchecked
