"""Turn a model's attention into word links, or score links against gold ones.

Prints a line for each sentence pair: i-j links source word i to target word j, counted from 0.
With --gold it prints precision, recall and the alignment error rate (AER) instead.

examples:
  seq2lab align runs/my-run --input test.en --reference test.fr > test.links
  seq2lab align runs/my-run --input test.en --reference test.fr --gold test.gold
  seq2lab align runs/my-run --input dev.en --reference dev.fr --gold dev.gold --choose
  seq2lab align --links test.links --gold test.gold --gold-base 1
"""

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from seq2lab.analysis.link_scores import AlignmentScores, score_links
from seq2lab.cli import options as shared
from seq2lab.data.kinds import MAX_DOCUMENT_CHARS
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.lines import read_parallel
from seq2lab.data.links import format_links, parse_links, read_side, split_words
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError

if TYPE_CHECKING:  # torch is imported once the arguments have been checked
    from seq2lab.inference.maps import MapChoice
    from seq2lab.inference.translator import Translator

log = logging.getLogger(__name__)

_TEXTS = ("input", "reference")
_HEADS_LISTED = 10  # the ranks down to which single heads are printed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", **shared.RUN)
    add("--input", type=Path, metavar="F", help="source sentences")
    add("--reference", type=Path, metavar="F", help="their translations")
    add("--gold", type=Path, metavar="F", help="the right links: i-j is sure, ipj or i?j possible")
    add("--links", type=Path, metavar="F", help="links to score, in place of RUN")
    for name in ("gold", "links"):
        hint = f"the first word's number in --{name}; needed where the file does not show it"
        add(f"--{name}-base", type=int, choices=(0, 1), help=hint)
    add_map_arguments(parser)
    add("--choose", action="store_true", help="rank all layers, heads and the shift by --gold")
    add("--spaces-only", action="store_true", help="never count the characters of Chinese or Thai as words")
    add("--encoding", **shared.ENCODING)
    shared.add_loading_arguments(parser)
    add("--json", action="store_true", help="the figures as JSON; without --gold, the words and links")


def add_map_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layer", type=int, metavar="N", help="of the attention, from 1; default: the one that aligns best")
    add("--head", type=int, metavar="N", help="of that layer, from 1; default: the mean of its heads")
    shift = (
        "use the step at which a token is read, not written; default: as aligns best, but not with --layer"
    )
    add("--shift", action=argparse.BooleanOptionalAction, help=shift)


def run(args: argparse.Namespace) -> None:
    _check_arguments(args)
    translator = _load(args) if args.run else None
    files = _read_files(args, translator.task.max_source_chars if translator else MAX_DOCUMENT_CHARS)
    texts = [name for name in _TEXTS if name in files]
    unspaced = [name for name in texts if not args.spaces_only and is_unsegmented(files[name])]
    for name in unspaced:
        log.info("%s has no spaces between words, so its characters count as words.", getattr(args, name))
    words = [[split_words(line, name in unspaced) for line in files[name]] for name in texts]
    sizes = [(len(source), len(target)) for source, target in zip(*words, strict=True)] or None
    parsed = {
        name: parse_links(files[name], name=str(path), base=base, option=f"--{name}-base", sizes=sizes)
        for name, path, base in (("gold", args.gold, args.gold_base), ("links", args.links, args.links_base))
        if path
    }
    which = {}
    if translator:
        from seq2lab.analysis.alignment import align, maps_to_link, rank_maps

        translator.warn_of_several_sentences(files["input"])
        model, most = translator.model, translator.model.spec.source.max_tokens
        tagged = model.source.with_tags(files["input"])
        sources = [read_side(s, model.source_tokenizer, "input" in unspaced, most) for s in tagged]
        targets = [read_side(t, model.target_tokenizer, "reference" in unspaced) for t in files["reference"]]
        translator.note_truncated([side.tokens for side in sources], notices := Notices())
        notices.report()
        pairs, synthetic = list(zip(sources, targets, strict=True)), model.spec.synthetic
        if args.choose:
            return _print_ranking(*rank_maps(translator, pairs, parsed["gold"]), len(pairs), args.json)
        [choice] = maps_to_link(translator, layer=args.layer, head=args.head, shift=args.shift)
        if str(choice):
            log.info("The map: %s (%s).", choice, _flags(choice))
            which = {"map": choice._asdict()}
        [found] = align(translator, pairs, [choice])
    else:
        found, synthetic = [sorted(links.possible) for links in parsed["links"]], False

    scores = score_links(found, parsed["gold"]) if args.gold else None
    if not scores:
        for source, target, links in zip(*words, found, strict=True):
            record = {"source": source, "target": target, "links": links, **which}
            print(json.dumps(record, ensure_ascii=False) if args.json else format_links(links))
    elif args.json:
        print(json.dumps({**scores._asdict(), "sentences": len(found), "synthetic": synthetic, **which}))
    else:
        print(f"AER       {scores.aer:.4f}\nPrecision {scores.precision:.4f}\nRecall    {scores.recall:.4f}")
        note = "; the model was trained on synthetic data" if synthetic else ""
        print(f"{len(found):,} sentence pairs{note}")


def _print_ranking(
    ranked: dict["MapChoice", AlignmentScores], use: "MapChoice", pairs: int, as_json: bool
) -> None:
    if as_json:
        maps = [choice._asdict() | scores._asdict() for choice, scores in ranked.items()]
        return print(
            json.dumps({"map": use._asdict(), "flags": _flags(use), "sentences": pairs, "maps": maps})
        )
    print("Rank     AER  Precision  Recall  Map")
    for rank, (choice, (precision, recall, aer)) in enumerate(ranked.items(), 1):
        if rank <= _HEADS_LISTED or not choice.head:
            print(f"{rank:4}  {aer:.4f}  {precision:9.4f}  {recall:.4f}  {str(choice) or 'not shifted'}")
    if use != next(iter(ranked)):
        print(f"On these {pairs:,} pairs, no single head is clearly better than the best mean of a layer.")
    print(f"A score on the pairs that chose the map flatters it, so measure on others.\nUse {_flags(use)}")


def _flags(choice: "MapChoice") -> str:
    numbers = [f"--{name} {number}" for name in ("layer", "head") if (number := getattr(choice, name))]
    return " ".join([*numbers, "--shift" if choice.shift else "--no-shift"])


def _check_arguments(args: argparse.Namespace) -> None:
    complete = args.input and not args.links if args.run else args.links and args.gold
    if not complete or bool(args.input) != bool(args.reference):
        raise UserError(
            "Give RUN, --input and --reference. Or give --links and --gold, with both texts or neither."
        )
    if args.choose and not (args.run and args.gold):
        raise UserError("--choose ranks a model's maps by the right links. Give RUN and --gold.")
    if (args.choose or not args.run) and (args.layer, args.head, args.shift) != (None, None, None):
        raise UserError(
            "--layer, --head and the shift pick a map of RUN. Leave them out with --choose or --links."
        )
    if not args.run:
        shared.refuse_model_options(args, "--links")
    for name in ("gold", "links"):
        if getattr(args, f"{name}_base") is not None and not getattr(args, name):
            raise UserError(f"--{name}-base describes --{name}, which is not given. Remove it.")


def _load(args: argparse.Namespace) -> "Translator":
    translator = shared.load_translator(args)
    if (task := translator.task).has_symbols or not task.reads_text:
        other = "explain" if task.has_symbols else "caption --maps"
        remedy = f"seq2lab {other} shows where it looks at each step."
        raise UserError(f"align links words, and this model reads {task.kind}. {remedy}")
    return translator


def _read_files(args: argparse.Namespace, limit: int) -> dict[str, list[str]]:
    """The lines of each file that is given, by the name of its option."""
    paths = {name: path for name in (*_TEXTS, "gold", "links") if (path := getattr(args, name))}
    rows = list(read_parallel(list(paths.values()), args.encoding, limit, tags=False))
    return {name: [row[column] for row in rows] for column, name in enumerate(paths)}
