"""How well the attention of phrasebook runs finds the links that the grammar knows.

Prints the alignment error rate, and the share of content words whose attention peaks on the linked word.
For a Transformer these are of the default map, and the error rate of each layer follows.

Usage: python benchmarks/alignment.py RUN... [--split valid] [--write DIR]
"""

import argparse
import sys
from pathlib import Path

import yaml

from seq2lab.analysis.alignment import align, maps_to_link
from seq2lab.analysis.link_scores import score_links
from seq2lab.data.datasets.phrasebook import Example, generate
from seq2lab.data.links import Link, Links, format_links, read_side
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator


def held_out(run: Path, split: str) -> list[Example]:
    data = yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))["data"]
    if (data["name"], data["source_lang"], data["target_lang"]) != ("phrasebook", "en", "fr"):
        raise UserError(f"{run} is not a run on the phrasebook from English to French.")
    return generate(data["split_seed"], 0, data["held_out_size"])[split]


def write_files(examples: list[Example], folder: Path, split: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "en": [example.source for example in examples],
        "fr": [example.target for example in examples],
        "gold": [format_links(example.links) for example in examples],
    }
    for ending, lines in files.items():
        (folder / f"{split}.{ending}").write_text("\n".join(lines) + "\n", encoding="utf-8")


def peaks_on_content(found: list[list[Link]], examples: list[Example]) -> tuple[int, int]:
    """Of the French words that translate a content word: how many peak on it, and how many there are."""
    hits = sum(len(set(links) & set(e.content_links)) for links, e in zip(found, examples, strict=True))
    return hits, sum(len({target for _, target in example.content_links}) for example in examples)


def measure(run: Path, examples: list[Example]) -> str:
    translator = Translator.load(run)
    source, target = translator.model.source_tokenizer, translator.model.target_tokenizer
    pairs = [(read_side(e.source, source), read_side(e.target, target)) for e in examples]
    [default] = maps_to_link(translator)
    means = [each for each in maps_to_link(translator, every=True) if each.layer and not each.head]
    found, *by_layer = align(translator, pairs, [default, *means])
    gold = [Links(frozenset(e.links), frozenset(e.links)) for e in examples]
    scores = score_links(found, gold)
    hits, words = peaks_on_content(found, examples)
    lines = [
        f"{run}: AER {scores.aer:.4f}, precision {scores.precision:.4f}, recall {scores.recall:.4f}, "
        f"peak on the linked word for {hits / words:.2%} of {words:,} content words (synthetic)"
    ]
    for choice, links in zip(means, by_layer, strict=True):
        lines.append(
            f"  AER {score_links(links, gold).aer:.4f}  {choice}" + " (the default)" * (choice == default)
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--write", type=Path, metavar="DIR", help="write SPLIT.en, SPLIT.fr and SPLIT.gold")
    args = parser.parse_args()
    try:
        for run in args.runs:
            examples = held_out(run, args.split)
            if args.write:
                write_files(examples, args.write, args.split)
            print(measure(run, examples))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
