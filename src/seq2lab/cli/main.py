"""Finds the subcommand, runs it, and turns a user's mistake into a message.

A subcommand's module has `add_arguments(parser)` and `run(args)`. Its docstring, which ends in an example,
is its help. Only the module that is asked for is imported, so no command loads another's libraries.
"""

import argparse
import errno
import importlib
import io
import logging
import os
import sys
from functools import partial

from seq2lab import __version__
from seq2lab.core.plugins import load_plugins
from seq2lab.core.progress import AboveBars
from seq2lab.errors import UserError, suggest

COMMANDS = {
    "train": "train a model; takes Hydra overrides",
    "translate": "translate a file or standard input",
    "caption": "describe pictures, and draw where the model looked",
    "evaluate": "score translations with BLEU, chrF or other metrics",
    "score": "say how likely a model finds given translations, token by token",
    "diagnose": "say whether the search or the model is to blame for wrong outputs",
    "probe": "say whether a model's attention explains its outputs",
    "explain": "write a page that shows attention and the beam at work",
    "serve": "run that page live in a browser, and translate for programs",
    "align": "turn attention into word links",
    "dashboard": "create a W&B workspace that compares the runs",
    "compare": "say which of several runs or of a sweep's variants is better, and how sure that is",
    "describe": "print the settings and versions that repeat a run",
    "average": "average a run's snapshots into one model",
    "corpus": "say what is in a corpus before training on it",
    "doctor": "check this machine's devices, and advise settings",
}
_parser = partial(argparse.ArgumentParser, formatter_class=argparse.RawDescriptionHelpFormatter)


def main(argv: list[str] | None = None) -> None:
    _set_up_output()
    try:
        _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        # Files are written by `atomic`, which names them. What is left is a stream.
        path = error.filename or ("Cannot write the output" if error.errno == errno.ENOSPC else None)
        sys.exit(f"Error: {path}: {error.strerror}." if path else f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(argv: list[str]) -> None:
    if not argv or argv[0].startswith("-"):
        _overview().parse_args(argv or ["--help"])
    command, *rest = argv
    if command not in COMMANDS:
        raise UserError(f"There is no command {command!r}. {suggest(command, COMMANDS)}")
    module = importlib.import_module(f"seq2lab.cli.{command}")
    if command == "train":  # Hydra reads these arguments itself
        module.run(rest)
        return
    args = command_parser(command).parse_intermixed_args(rest)
    load_plugins(vars(args).get("plugin", []))
    module.run(args)


def command_parser(command: str) -> argparse.ArgumentParser:
    """The parser of any command but train."""
    module = importlib.import_module(f"seq2lab.cli.{command}")
    parser = _parser(f"seq2lab {command}", description=module.__doc__)
    module.add_arguments(parser)
    if command not in ("corpus", "dashboard", "doctor"):
        purpose = "a Python file that registers a model's part or a metric; may be repeated"
        parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help=purpose)
    return parser


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
    example = "example:\n  seq2lab train model/attention=concat"
    parser = _parser("seq2lab", description=f"commands:\n{listing}\n\n{example}")
    parser.add_argument("command", metavar="COMMAND", help="each has its own --help")
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def _set_up_output() -> None:
    """UTF-8 whatever the locale, and seq2lab's messages on standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("seq2lab")
    log.handlers = [AboveBars(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False
