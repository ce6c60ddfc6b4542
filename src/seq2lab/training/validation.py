"""The validation callback: beam search, scores, samples and maps, the best model, and early stopping.

It runs after a training step and not in Lightning's validation loop, which skips or repeats a validation
when a run resumes next to one.
"""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning
from torchmetrics.text import SacreBLEUScore

from seq2lab.config.schema import Settings
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import Pair
from seq2lab.report.attention_map import save_attention_map
from seq2lab.runs.folder import RunFolder
from seq2lab.store import Model, save_model, save_weights
from seq2lab.training.held_out import mean_loss, translate_all
from seq2lab.training.meter import Diverged, Meter, ends_step, perplexity
from seq2lab.translator import Translation, Translator

log = logging.getLogger(__name__)


class Validation(lightning.Callback):
    """Validates on the run's schedule, keeps the best model, and stops a run that makes no progress."""

    def __init__(
        self, model: Model, pairs: Sequence[Pair], settings: Settings, folder: RunFolder, meter: Meter
    ) -> None:
        self.model = model
        self.pairs = pairs
        self.settings = settings
        self.folder = folder
        self.meter = meter
        self.team = meter.team
        self.best = {"bleu": -1.0, "loss": math.inf, "step": 0}
        self.lowest_loss = math.inf
        self.stale = 0  # validations in a row with neither a better model nor a lower loss

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        if not (ends_step(trainer, batch_idx) and self.meter.schedule.validates_at(step)):
            return
        with self.meter.paused(step):
            module.eval()
            self._validate(step)
            module.train()
        if out_of_patience(self.stale, self.settings) and step < self.meter.schedule.total_steps:
            log.info("Stopping early: no progress in %d validations (trainer.patience).", self.stale)
            trainer.should_stop = True

    def _validate(self, step: int) -> None:
        translator = Translator(self.model)
        loss = mean_loss(translator, self.pairs, self.team)
        if not math.isfinite(loss):
            raise Diverged(step)
        translations = translate_all(translator, self.pairs, self.team, self.settings.validation.whole_lines)
        bleu = self._bleu([translation.text for translation in translations])
        is_best = (bleu, -loss) > (self.best["bleu"], -self.best["loss"])
        if is_best:
            self.best = {"bleu": bleu, "loss": loss, "step": step}
        self.stale = 0 if is_best or loss < self.lowest_loss else self.stale + 1
        self.lowest_loss = min(loss, self.lowest_loss)

        def save_and_report() -> None:
            if is_best:
                save_model(self.model, self.folder.model)
            self._snapshot(step)
            self._report(step, loss, bleu, translations)

        self.team.lead(save_and_report)

    def _bleu(self, hypotheses: list[str]) -> float:
        # sacreBLEU tokenises, so that this figure and the final one count the same words in any language.
        tokenize = self.settings.metrics.tokenize
        metric = SacreBLEUScore(tokenize="none", sync_on_compute=False)
        metric.update(
            [tokenize(text) for text in hypotheses], [[tokenize(pair.target)] for pair in self.pairs]
        )
        return 100 * float(metric.compute())

    def _snapshot(self, step: int) -> None:
        keep = self.settings.validation.snapshots
        if keep:
            self.folder.snapshots.mkdir(exist_ok=True)
            save_weights(self.model, self.folder.snapshots / f"step-{step:08d}.safetensors")
            for old in sorted(self.folder.snapshots.glob("step-*.safetensors"))[:-keep]:
                old.unlink()

    def _report(self, step: int, loss: float, bleu: float, translations: list[Translation]) -> None:
        texts = [translation.text for translation in translations]
        chrf = self.settings.metrics.score(texts, [[pair.target for pair in self.pairs]]).chrf
        metrics = self.meter.position(step) | {
            "val/loss": loss,
            "val/perplexity": perplexity(loss),
            "val/bleu": bleu,
            "val/chrf": chrf,
            "val/best_bleu": self.best["bleu"],
        }
        shown = spread_by_length(self.pairs, self.settings.validation.samples)
        samples = [(self.pairs[place].source, self.pairs[place].target, texts[place]) for place in shown]
        self.meter.record.log(step, metrics, samples, self._draw_maps(step, translations))
        log.info(
            "Step %s of %s (epoch %.1f): %s BLEU %.2f, chrF %.2f, perplexity %.2f%s",
            f"{step:,}",
            f"{self.meter.schedule.total_steps:,}",
            metrics["epoch"],
            "synthetic validation" if self.model.spec.synthetic else "validation",
            bleu,
            chrf,
            metrics["val/perplexity"],
            " (best)" if self.best["step"] == step else "",
        )

    def _draw_maps(self, step: int, translations: list[Translation]) -> list[tuple[Path, str]]:
        translator, drawn = Translator(self.model), []
        for place in spread_by_length(self.pairs, self.settings.validation.maps):
            source, translation = self.pairs[place].source, translations[place]
            if translation.sentences > 1:  # the model never saw them together, so the map is of the first
                source = translator.sentences(source)[0]
                [[translation]] = translator.search([source], split_sentences=False, notices=Notices())
            if found := translator.attention_map(source, translation.tokens):
                path = self.folder.attention / f"line-{place + 1}-step-{step:08d}.png"
                path.parent.mkdir(exist_ok=True)
                save_attention_map(path, *found, title=f"Validation line {place + 1}, step {step:,}")
                drawn.append((path, source))
        return drawn

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "lowest_loss": self.lowest_loss, "stale": self.stale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.lowest_loss, self.stale = (
            state_dict[key] for key in ("best", "lowest_loss", "stale")
        )


def out_of_patience(stale: int, settings: Settings) -> bool:
    return settings.trainer.patience is not None and stale >= settings.trainer.patience


def spread_by_length(pairs: Sequence[Pair], count: int) -> list[int]:
    """The places of up to `count` pairs, from short to long: the same ones every time."""
    order = sorted(range(len(pairs)), key=lambda place: len(pairs[place].source))
    return list(dict.fromkeys(order[int((rank + 0.5) / count * len(order))] for rank in range(count)))
