"""Sample translations and attention maps of the same few sentences at each validation."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from seq2lab.report.attention_map import save_attention_map
from seq2lab.training.callbacks.beam_search import BeamSearchValidation
from seq2lab.training.held_out import spread_by_length
from seq2lab.translator import Translator


class Samples(Callback):
    """Draws the maps into `folder`, and gives them and the samples to each logger that has `log_samples`."""

    def __init__(self, search: BeamSearchValidation, samples: int, maps: int, folder: Path) -> None:
        self.search, self.samples, self.maps, self.folder = search, samples, maps, folder

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.is_global_zero or trainer.sanity_checking:
            return
        pairs, translations = self.search.pairs, self.search.translations
        shown = spread_by_length(pairs, self.samples)
        rows = [(pairs[index].source, pairs[index].target, translations[index].text) for index in shown]
        maps = [self._draw(index, trainer.global_step) for index in spread_by_length(pairs, self.maps)]
        for logger in trainer.loggers:
            if hasattr(logger, "log_samples"):
                logger.log_samples(rows, [drawn for drawn in maps if drawn])

    def _draw(self, index: int, step: int) -> tuple[Path, str] | None:
        """The map's file and its caption, if the model has attention."""
        translator, line = Translator(self.search.model), sorted(self.search.indices)[index] + 1
        source, translation = self.search.pairs[index].source, self.search.translations[index]
        tokens = translation.tokens
        if translation.sentences > 1:
            source, tokens = translator.first_sentence(source)
        if not (found := translator.attention_map(source, tokens)):
            return None
        path = self.folder / f"line-{line}-step-{step:08d}.png"
        save_attention_map(path, *found, title=f"Validation line {line}, step {step:,}")
        return path, source
