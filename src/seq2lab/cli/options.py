"""The options that several commands share.

Nothing here imports torch before a model is loaded, so that scoring a file does not wait for it.
"""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seq2lab.cli.starting import check_arguments, importing
from seq2lab.core.fast_paths import PRECISIONS
from seq2lab.errors import UserError
from seq2lab.search.options import BATCH_SIZE, MBR_TEMPERATURE, OPTIONS, SEARCHES, Options

if TYPE_CHECKING:
    from seq2lab.inference.translator import Translator

RUN: dict[str, Any] = {"type": Path, "metavar": "RUN", "help": "a run folder, a model folder or hf:NAME"}
RUNS: dict[str, Any] = RUN | {"help": f"{RUN['help']}; several make an ensemble"}
ENCODING: dict[str, Any] = {"default": "utf-8", "metavar": "E", "help": "of all that is read"}
LANGUAGES = ("source_lang", "target_lang", "source_prefix")
_OWN = "default: the model's own"
_SCORE = "score = log-probability / length^A"
PENALTY: dict[str, Any] = {"type": float, "metavar": "A", "help": f"{_SCORE}; {_OWN}"}


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--length-penalty", **PENALTY)
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help=f"sentences at once; default: {BATCH_SIZE}, or more on a GPU",
    )
    add_loading_arguments(parser)


def add_loading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps; default: CUDA if there is one")
    add("--tags", metavar="A,B", help="for a mixture's model: those of the corpus to translate as")
    add("--precision", choices=PRECISIONS, help="int8 is the fastest on a CPU; default: float32")
    add = parser.add_argument_group("for a pretrained model").add_argument
    add("--source-lang", metavar="L", help="with --target-lang, chooses its language tokens or its prefix")
    add("--target-lang", metavar="L", help="in evaluate also for BLEU's tokenizer and ROUGE's stemming")
    add("--source-prefix", metavar="TEXT", help="goes before each source, such as 'summarize: '")


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--cuda-graphs", action="store_true", help="replay the beam as graphs, on a GPU")
    add = parser.add_argument_group("the search").add_argument
    add("--search", choices=SEARCHES, help="default: beam")
    add("--beam-size", type=int, metavar="K", help="default: the model's own; exact search starts from it")
    purpose = "translate a line's sentences one at a time; default: if the model was trained on single ones"
    add("--split-sentences", action=argparse.BooleanOptionalAction, help=purpose)
    add("--recombine", type=int, metavar="N", help="beam: of prefixes with the same last N tokens, keep one")
    add("--budget", type=int, metavar="N", help=f"exact: prefixes a sentence; default: {Options.budget}")
    add("--samples", type=int, metavar="N", help=f"mbr: how many to choose among; default: {Options.samples}")

    add = parser.add_argument_group("for sample and mbr").add_argument
    add("--temperature", type=float, metavar="T", help=f"default: 1, and {MBR_TEMPERATURE} for mbr")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the fewest tokens that hold this share")
    add("--seed", type=int, metavar="N", help="default: 0")

    add_constraint_arguments(constraints := parser.add_argument_group("constraints, for every search"))
    add = constraints.add_argument
    add("--max-length", type=int, metavar="N", help="in tokens; default: the model's own")
    add("--prefix", metavar="TEXT", help="every translation begins with this")


def add_constraint_arguments(parser: argparse._ActionsContainer) -> None:
    """Those that a model folder stores."""
    add = parser.add_argument
    add("--min-length", type=int, metavar="N", help=f"in tokens; 0 for none; {_OWN}")
    purpose = "no N tokens (of a summary, words) come twice"
    add("--no-repeat-ngram", type=int, metavar="N", help=f"{purpose}; 0 for off; {_OWN}")


def add_phrase_arguments(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument_group("phrases, for the beam").add_argument, type=Path, metavar="F")
    add("--glossary", help="a table of source terms, and the translations that they must get")
    add("--require", help="a line for each input line, of tab-separated phrases that its output must hold")
    add("--ban", help="the same, of phrases that it must not hold")


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `Translator.search` that the command line gives."""
    names = [*OPTIONS, "prefix", "batch_size"]
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def refuse_model_options(args: argparse.Namespace, instead: str, more: Iterable[str] = ()) -> None:
    """For a command that is given `instead` in place of RUN. `more` names further options that were given."""
    loading = ("device", "tags", "precision", "cuda_graphs", *LANGUAGES)
    for name in (*more, *(name for name in loading if getattr(args, name, None))):
        raise UserError(f"--{name.replace('_', '-')} is for RUN. Leave it out with {instead}.")


def load_translator(args: argparse.Namespace) -> "Translator":
    check_arguments(args)
    languages = {name: getattr(args, name) for name in LANGUAGES}
    graphs, precision = getattr(args, "cuda_graphs", False), args.precision or "float32"
    with importing("torch"):
        from seq2lab.inference.translator import Translator

        return Translator.load(
            args.run, args.device, tags=args.tags, precision=precision, cuda_graphs=graphs, **languages
        )
