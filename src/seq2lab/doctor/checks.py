"""Which trials a device gets, and whether each computes what the plain code does on the CPU in float32."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from seq2lab.doctor.child import Child, Failure, OutOfTime
from seq2lab.doctor.trial import MODELS, Measured, Trial, measure
from seq2lab.fast_paths import FAST_PATHS

# Relative differences. On a GPU, cuDNN's float32 is TF32, which has the precision of float16.
ON_A_CPU, ON_A_GPU, IN_16_BITS = 0.001, 0.01, 0.05


class Check(NamedTuple):
    """A trial and its outcome."""

    trial: Trial
    label: str  # of its fast paths
    status: str  # ok, differs, failed, skipped, or eager if graphs were asked for and not replayed
    measured: Measured | None = None
    differences: tuple[float, float] | None = None  # from the reference, in training and in the search
    note: str = ""

    @property
    def is_faulty(self) -> bool:
        return self.status in ("differs", "failed")

    def as_dict(self) -> dict[str, Any]:
        trial, measured = self.trial, self.measured
        differences = [
            float(f"{each:.2g}") if math.isfinite(each) else None for each in self.differences or ()
        ]
        return {
            **{"device": trial.device, "model": trial.model, "precision": trial.precision},
            **{"fast_paths": self.label, "cuda_graphs": trial.graphs, "status": self.status},
            **dict(
                zip(("training_difference", "search_difference"), differences or (None, None), strict=True)
            ),
            "tokens_per_second": measured and round(measured.tokens_per_second),
            "sentences_per_second": measured and round(measured.sentences_per_second),
            "note": self.note,
        }


class Checker:
    """Runs trials in the children that it is given, and compares them with the references."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._references: dict[str, Measured] = {}

    def references(self, child: Child) -> list[Check]:
        return [self._check(child, Trial(model=model), "none") for model in MODELS]

    def on_device(self, child: Child, device: str, precisions: list[str]) -> list[Check]:
        """First what the advice chooses among, then each fast path alone, to find the one at fault."""
        fast = [Trial(device, model, plain="") for model in MODELS]
        checks = [self._check(child, trial, "all") for trial in fast]
        in_use = {  # each path, with a model that uses it
            name: check.trial
            for check in reversed(checks)
            for name in (check.measured.fast_paths if check.measured else FAST_PATHS)
            if name in FAST_PATHS and name != "collector"
        }
        planned = [(fast[0]._replace(precision=precision), "all") for precision in precisions]
        if device.startswith("cuda"):
            with_graphs = [trial for trial in (*fast, *dict(planned)) if trial.precision != "16-mixed"]
            planned += [(trial._replace(graphs=True), "all") for trial in with_graphs]
        if device != "cpu":
            planned += [(trial._replace(plain="all"), "none") for trial in fast]
        if in_use.pop("kernels", None):  # it has no work of its own, but others call it
            planned.append((fast[0]._replace(plain="kernels"), "all but kernels"))
        for name, trial in sorted(in_use.items()):
            others = ",".join(each for each in FAST_PATHS if each not in (name, "kernels"))
            planned.append((trial._replace(plain=others), name))
        return checks + [self._check(child, trial, label) for trial, label in planned]

    def _check(self, child: Child, trial: Trial, label: str) -> Check:
        is_reference = trial == Trial(model=trial.model)
        if not is_reference and trial.model not in self._references:
            return Check(trial, label, "skipped", note="There is no reference.")
        try:
            measured = child.call(measure, trial, self.folder)
        except Failure as failure:
            return Check(
                trial, label, "skipped" if isinstance(failure, OutOfTime) else "failed", note=str(failure)
            )
        reference = self._references.setdefault(trial.model, measured)
        differences = _differences(measured, reference)
        in_float32 = ON_A_CPU if trial.device == "cpu" else ON_A_GPU
        limits = (in_float32 if trial.precision == "32-true" else IN_16_BITS), in_float32
        agrees = all(difference <= limit for difference, limit in zip(differences, limits, strict=True))
        status, note = "ok" if agrees else "differs", " ".join(measured.warnings)
        if trial.graphs and ("graphs" not in measured.fast_paths or "runs eagerly" in note):
            child.restart()  # a failed capture can leave CUDA's random generator unusable
            status = "eager" if agrees else status
        return Check(trial, label, status, measured, differences, note)


def _differences(found: Measured, reference: Measured) -> tuple[float, float]:
    """The largest in training. The search's is a mean, because rounding may turn a near tie in one beam."""

    def relative(ours: list[float], theirs: list[float]) -> list[float]:
        ratios = (abs(a - b) / max(abs(b), 1e-9) for a, b in zip(ours, theirs, strict=True))
        return [math.inf if math.isnan(ratio) else ratio for ratio in ratios]

    training = relative(*([*each.losses, each.gradient_norm] for each in (found, reference)))
    return max(training), fmean(relative(found.scores, reference.scores))
