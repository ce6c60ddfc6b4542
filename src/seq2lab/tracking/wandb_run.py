"""A run folder's W&B run. What may not, or cannot, be uploaded ends in an offline log for `wandb sync`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from seq2lab.core.commands import command
from seq2lab.runs import wandb_files
from seq2lab.runs.folder import RunFolder
from seq2lab.tracking.privacy import Privacy, public_config, public_scores
from seq2lab.tracking.wandb_session import Action, Session, allowed_mode, logged_in, table, user_settings

log = logging.getLogger(__name__)

PROJECT = "seq2lab"
OPEN_SECONDS = 6.0
LENGTHS = "by_length"


@dataclass(frozen=True)
class WandbSettings:
    """The config's `logger` section."""

    entity: str | None = None
    project: str | None = None
    group: str | None = None
    tags: list[str] | str = field(default_factory=list)
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"


@dataclass
class WandbRun:
    """A later one on the same folder continues it. No error of W&B's is raised: the first is in `failure`."""

    settings: WandbSettings
    folder: RunFolder
    name: str
    default_group: str | None
    config: dict[str, Any]
    privacy: Privacy
    tags: Sequence[str] = ()
    job_type: str | None = None
    finish_seconds: float = 20.0

    def __post_init__(self) -> None:
        self.session, self.mode, self.failure = Session(self.finish_seconds), "disabled", ""
        self._sync = command("wandb", "sync", self.folder.wandb.resolve())
        self._rest: list[tuple[Action, bool]] = []  # what was withheld or failed, and whether it is private
        self._latest: dict[str, float] = {}
        self._fail(self.session.attempt(lambda _: self._start()))

    def write(self, action: Action, private: bool = False) -> None:
        """What is private is uploaded only on request."""
        if private and self._withholds():
            self._rest.append((action, private))
        elif self.mode != "disabled" and (problem := self.session.attempt(action)):
            self._rest.append((action, private))
            self._fail(problem)

    def log(self, row: dict[str, float]) -> None:
        row = self.privacy.keys(row) if self._withholds() else row
        self._latest |= row
        self.write(lambda run: run.log(row))  # Under `step=`, W&B would drop the rows that resuming repeats.

    def finish(
        self, summary: dict[str, Any], exit_code: int, preempted: bool = False, lengths: Any = ()
    ) -> None:
        """`lengths` are the columns and rows of the test's score by length, which a later result replaces."""
        public = public_scores(self.privacy.keys(summary) if self._withholds() else summary)

        def summarise(run: Any) -> None:
            tables = {LENGTHS: table(*lengths)} if lengths else {}
            run.summary.update(self._latest | tables | (public if self._withholds() else summary))
            if preempted:
                run.mark_preempting()

        if self.session.was_terminated:  # SLURM signals every process of a job
            self._fail(self._open(self.mode, OPEN_SECONDS))
        if whole_set := {key: value for key, value in public.items() if key.startswith("valid/")}:
            self.write(lambda run: run.log(whole_set))  # a sweep's agent reads its score from a row
        self.write(summarise)
        self._fail(problem := self.session.close(exit_code))
        if problem and self.mode == "online":
            self.session.attempt(lambda run: wandb_files.leave_for_sync(Path(run.dir).parent))
        # `wandb sync` would let an earlier log's summary replace this one, unless another log follows it.
        is_followed = self.mode == "online" and wandb_files.waiting_logs(self.folder.wandb)
        if self._rest or is_followed or self._withholds_settings():
            self._fail(self._open("offline", OPEN_SECONDS))
            self.write(summarise)
            self._fail(self.session.close(exit_code))
        self.mode = "disabled"

    def _start(self) -> None:
        user, settings = user_settings(), self.settings
        mode = allowed_mode(user) if settings.mode == "auto" else settings.mode
        self._identity = wandb_files.identity_for(self.folder, settings.entity, settings.project)
        why = "not logged in" if mode == "online" and not logged_in(user) else self._open(mode, OPEN_SECONDS)
        if "created and deleted" in why:  # the service refuses this id for good
            self._identity["id"] = wandb_files.new_id()
            why = self._open(mode, OPEN_SECONDS / 2)
        self._fail(self._open("offline", OPEN_SECONDS) if why and mode == "online" else why)

        if self.mode == "offline":
            view = command("wandb", "leet", self.folder.wandb.resolve())
            uses = f"View the run with `{view}`, or upload it, text and paths included, with `{self._sync}`."
            log.info("W&B is offline%s. %s", why and f" ({why})", uses)
        elif self.mode == "online":
            log.info("Watch this run at %s", self.session.run.url)
        else:
            log.info("W&B is disabled.")
        if self._withholds_settings() or (self._withholds() and not self.privacy.text_is_public):
            how = "run" if self.job_type else "set logger.mode=online, or after training run"
            notice = "Your own text, pictures and paths stay on this machine. To send them to W&B too"
            log.info("%s, %s: %s", notice, how, self._sync)

    def _open(self, mode: str, seconds: float) -> str:
        """Begin a new log with the rest of the last one."""
        self.session.close(exit_code=1)
        self.session, self.mode = Session(self.finish_seconds), mode
        options = self._options(self._withholds()) | {"mode": mode, "dir": self.folder.path.resolve()}
        if problem := self.session.open(options, not self._withholds(), seconds):
            self.mode = "disabled"
            return problem
        rest, self._rest = self._rest, []
        self.write(lambda run: wandb_files.record_identity(self.folder, self._identity, run))
        for action, private in rest:
            self.write(action, private)
        return ""

    def _options(self, public: bool) -> dict[str, Any]:
        """The arguments of `wandb.init`. W&B refuses a longer tag or group, and with it the whole run."""
        settings, identity, user = self.settings, self._identity, user_settings()
        rename, config = (self.privacy.name, public_config(self.config)) if public else (str, self.config)
        name = rename(identity.get("name", self.name))
        config = {"variant": self.job_type or wandb_files.variant(name)} | config
        group = settings.group or os.environ.get("WANDB_RUN_GROUP") or identity.get("group")
        group = group or (self.default_group and rename(self.default_group))
        tags = settings.tags.split(",") if isinstance(settings.tags, str) else settings.tags
        tags = [tag.strip()[:64] for tag in [*tags, *self.tags, *(user.run_tags or ())] if tag.strip()]
        return {
            "id": identity["id"],
            "entity": identity["entity"],
            "project": identity["project"] or user.project or PROJECT,
            "name": name[:128],
            "group": group and group[:128],
            "job_type": self.job_type,
            "tags": list(dict.fromkeys(tags)),
            # An agent locks the keys it sweeps, so that `data=multi30k` would hide all of `data.*`.
            "config": config | ({"resolved": config} if user.sweep_id else {}),
        }

    def _withholds(self) -> bool:
        return self.mode == "online" and self.settings.mode != "online"

    def _withholds_settings(self) -> bool:
        return self._withholds() and self._options(public=True) != self._options(public=False)

    def _fail(self, problem: str) -> None:
        if problem and not self.failure:
            self.failure = f"W&B failed ({problem}). After the run, upload the rest with: {self._sync}"
            if not self.job_type:  # a comparison fails with it instead
                log.warning(f"{self.failure}\nThis does not affect training; metrics.csv has every figure.")
