"""Sample outputs and attention maps of the same few sources at each validation."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from seq2lab.core.atomic import atomic_file
from seq2lab.data.pairs import Pair
from seq2lab.inference.translator import Translator
from seq2lab.report.maps import map_figure, save_map
from seq2lab.report.sources import excerpt, thumbnail
from seq2lab.tracking.loggers import SampleTable
from seq2lab.training.callbacks.beam_search import BeamSearchValidation, spread_by_length

THUMBNAIL_SIZE = 256
CAPTION_CHARS = 120  # of a document, under its map


class Samples(Callback):
    """Draws the maps into `folder`, and gives them and the samples to each logger that has `log_samples`."""

    def __init__(self, search: BeamSearchValidation, samples: int, maps: int, folder: Path) -> None:
        self.search, self.samples, self.maps, self.folder = search, samples, maps, folder
        self.task = search.model.spec.source.task

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.is_global_zero or not self.search.counts(trainer):
            return
        translator = Translator(self.search.model)  # a new one, since the best map may change in training
        maps = [self._draw(translator, *each, trainer.global_step) for each in self._chosen(self.maps)]
        if loggers := [logger for logger in trainer.loggers if hasattr(logger, "log_samples")]:
            columns = "source" if self.task.reads_text else "picture", "reference", self.task.output_noun
            table = SampleTable(columns, [self._row(*each) for each in self._chosen(self.samples)])
            for logger in loggers:
                logger.log_samples(table, [drawn for drawn in maps if drawn])

    def _chosen(self, count: int) -> list[tuple[int, str]]:
        """Up to `count` different sources with their lines, from short to long."""
        first: dict[str, Pair] = {}
        for index in sorted(self.search.indices):
            pair = self.search.all_pairs[index]
            first.setdefault(pair.source, pair._replace(line=index + 1))
        pairs = list(first.values())
        return [(pairs[each].line, pairs[each].source) for each in spread_by_length(pairs, count, self.task)]

    def _row(self, line: int, source: str) -> tuple[str | Path, str, str]:
        references = dict.fromkeys(pair.target for pair in self.search.pairs if pair.source == source)
        shown: str | Path = excerpt(source) if self.task.has_long_sources else source
        if not self.task.reads_text:
            shown = self._thumbnail(line, source)
        return shown, "\n".join(references), self.search.by_source[source].text

    def _thumbnail(self, line: int, source: str) -> Path:
        """Loggers get a small, upright copy, without the photo's path, place or date."""
        path = self.folder / f"line-{line}.png"
        if not path.exists():
            self.folder.mkdir(exist_ok=True)
            with atomic_file(path) as file:
                thumbnail(Path(source), THUMBNAIL_SIZE).save(file, "png")
        return path

    def _draw(self, translator: Translator, line: int, source: str, step: int) -> tuple[Path, str] | None:
        """The map's file and its caption, if the model has attention."""
        translation = self.search.by_source[source]
        tokens = translation.tokens
        if translation.sentences > 1:
            source, tokens = translator.sentences(source)[0], translation.parts[0]
        if not (found := translator.attention_map(source, tokens)):
            return None
        path = self.folder / f"line-{line}-step-{step:08d}.png"
        title = f"Validation line {line}, step {step:,}"
        save_map(path, map_figure(self.task.kind, source, *found, title))
        if not self.task.reads_text:
            return path, translation.text
        return path, excerpt(source, CAPTION_CHARS) if self.task.has_long_sources else source
