"""Recording a run's identity whenever it starts or resumes."""

import hashlib
import logging
import uuid
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from seq2lab.config.files import decoder_defaults, optimizer_defaults
from seq2lab.models.build import GIVEN, settings_of
from seq2lab.runs.identity import BACKBONE, Identity, Stage, identity_at_start, write_identity
from seq2lab.runs.relevant import spell
from seq2lab.training.behaviour import measure_behaviour

if TYPE_CHECKING:
    from seq2lab.training.start import Start

log = logging.getLogger(__name__)


def record_identity(start: "Start") -> str:
    """Returns the name of the run's code. A resumed run must do this before it replaces its config.yaml."""
    folder, config, stage = start.folder, start.config, _stage(start)
    if start.step:
        hashed = start.saved.get("model_code") or "unknown"  # 0.2.0 and 0.3.0 stored this
        identity = identity_at_start(folder, start.corpus.corpus_hash, hashed).until(start.step)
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
        identity = Identity.of(config, start.corpus.corpus_hash)
        if backbone := start.model.spec.source.backbone:
            identity.facts[BACKBONE] = backbone
        identity = replace(identity, stages=[stage], defaults=_defaults(config))
    write_identity(folder, identity)
    return identity.until(start.schedule.total_steps).code


def warn_if_unchecked(start: "Start") -> None:
    """Call this after training, when it is known that the code fails only in the trial."""
    if error := start.facts.get("unchecked"):
        log.warning(
            "seq2lab trains a tiny model in float64 to see whether two runs have the same code. That gave "
            "%s, so compare will pool this run with others only under --pool-code.",
            error,
        )


def _stage(start: "Start") -> Stage:
    try:
        behaviour = measure_behaviour(start.settings, start.corpus)
    except Exception as error:  # if the code is at fault, training is about to show its traceback
        start.facts["unchecked"] = repr(error)
        return Stage(start.step, start.config, f"unchecked-{uuid.uuid4().hex[:6]}")
    digits = " ".join(f"{number:.7g}" for number in behaviour)
    return Stage(start.step, start.config, hashlib.sha256(digits.encode()).hexdigest()[:10], behaviour)


def _defaults(config: dict[str, Any]) -> dict[str, str]:
    """Those of the chosen parts, optimizer and scheduler."""
    found = {
        f"model.{kind}.{key}": parameter.default
        for kind in GIVEN.keys() & config["model"].keys()
        for key, parameter in settings_of(kind, config["model"][kind]["name"]).items()
        if parameter.default is not parameter.empty
    }
    found |= {key: value for key, value in optimizer_defaults(config).items() if not key.endswith(".name")}
    found |= decoder_defaults(config)
    return {key: spell(value) for key, value in sorted(found.items())}
