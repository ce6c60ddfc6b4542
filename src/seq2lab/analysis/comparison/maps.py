"""Attention maps for a comparison's examples. This is the only part of comparing that loads a model."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seq2lab.data.kinds import TASKS
from seq2lab.data.lines import clean, printable
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.result import read_result

log = logging.getLogger(__name__)

MAPS = 16  # in all, as a rule: each takes time to draw, and room in the page
FEWEST_EXAMPLES = 2
MOST_TOKENS = 120  # beyond this no label of a matrix could be read

# What `Translator.attention_map` gives, or why there is none.
Map = tuple[Any, ...] | str


def attention_maps(record: Mapping[str, Any]) -> list[list[Map]]:
    """For each of the first few examples, the map of each group's best run."""
    groups, task = record["groups"], TASKS[record["source_kind"]]
    are_matrices = task.reads_text and not task.has_long_sources
    most = MAPS if are_matrices else MAPS // 2  # the others are larger
    examples = record["examples"][: max(FEWEST_EXAMPLES, most // len(groups))]
    if not examples:
        return []
    if not task.reads_text and not all(Path(each["source"]).is_file() for each in examples):
        log.warning("The page has no attention maps, as the pictures are no longer where test.src says.")
        return []
    columns: list[list[Map]] = []
    for index, group in enumerate(groups):
        if not group["best_run"]:
            columns.append(["Only its outputs are known."] * len(examples))
            continue
        rows = [(each["line"], each["source"], each["outputs"][index]["text"]) for each in examples]
        try:
            columns.append(_maps_of(Path(group["best_run"]), record["judged_on"], rows, are_matrices))
        except Exception as error:  # a plugin may raise anything, and the scores do not need the maps
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            log.warning(printable(f"The page has no attention maps of “{group['label']}”. {cause}"))
            columns.append([f"No map. {cause}"] * len(examples))
    return [list(row) for row in zip(*columns, strict=True)]


def _maps_of(run: Path, split: str, rows: Sequence[tuple[int, str, str]], are_matrices: bool) -> list[Map]:
    if not (run / "model").is_dir():
        raise UserError(f"{run / 'model'} is missing.")
    from seq2lab.inference.translator import Translator

    translator, result = Translator.load(run, "cpu"), read_result(RunFolder(run))
    tags = [result.by_corpus[part.name].tags for part in result.parts(split) for _ in range(part.rows)]
    maps: list[Map] = []
    for line, source, output in rows:
        [source] = translator.tagged([source], tags[line - 1] if tags else None)
        [tokens] = translator.model.target_tokenizer.encode([clean(output)])
        if result.split_lines and len(translator.sentences(source)) > 1:
            source, tokens = translator.first_sentence(source)
        if are_matrices and max(len(tokens), len(translator.encode([source])[0])) > MOST_TOKENS:
            maps.append(f"No map of more than {MOST_TOKENS} tokens is drawn.")
        else:
            maps.append(translator.attention_map(source, tokens) or "This model has no attention.")
    return maps
