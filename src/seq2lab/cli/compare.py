"""Say which of several runs, or of a sweep's variants, is better, and how sure that is.

Runs that differ only in their seed are pooled. Variants are ranked on the validation set, and each is tested
against the baseline on the test set, or without one on validation. A NAME is a variant as the table shows
it, or one of its runs.

examples:
  seq2lab compare runs/my-sweep --html comparison.html
  seq2lab compare runs/my-sweep --only attention=dot attention=concat --markdown - --figures plots
  seq2lab compare runs/my-sweep --latex results.tex --figures plots --no-captions --methods -
"""

import argparse
import logging
from pathlib import Path
from typing import Any

from seq2lab.analysis.comparison import compare
from seq2lab.analysis.comparison.maps import attention_maps
from seq2lab.cli.lines import json_line
from seq2lab.core.atomic import write_atomically
from seq2lab.core.progress import Progress
from seq2lab.errors import UserError
from seq2lab.report.comparison.latex import as_latex
from seq2lab.report.comparison.text import as_csv, as_markdown, as_methods, as_terminal
from seq2lab.runs.outputs import check_output, refuse_own_file

log = logging.getLogger(__name__)

TEXTS: dict[str, Any] = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex, "methods": as_methods}
FIGURE_KINDS, CAPTION = ("pdf", "png"), "txt"
STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a run, a sweep, or a folder of those")
    add("--metric", metavar="NAME", help="such as chrf or accuracy; default: the runs' validation.select_by")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="compare only these variants")
    add("--baseline", metavar="NAME", help="default: the first variant")
    system = "another toolkit's output for test.src, as a variant; repeat a NAME for several seeds"
    add("--system", action="append", default=[], metavar="NAME=FILE", help=system)
    add("--rename", nargs=2, action="append", default=[], metavar=("NAME", "NEW"), help="show it as NEW")
    add("--pool-code", action="store_true", help="pool seeds even if their model code differs")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the whole comparison as JSON")
    add("--html", type=Path, metavar="F", help="a page with plots, examples and attention maps")
    add("--figures", type=Path, metavar="DIR", help="each plot as PDF and PNG")
    add("--no-captions", action="store_true", help="write each figure's caption to a text file, not into it")
    for name, title in (("csv", "CSV"), ("markdown", "Markdown"), ("latex", "LaTeX")):
        add(f"--{name}", type=Path, metavar="F", help=f"the figures as {title}; - prints them")
    add("--methods", type=Path, metavar="F", help="a paragraph for a paper's methods section; - prints it")

    add = parser.add_argument_group("Weights & Biases").add_argument
    add("--wandb", action="store_true", help="log the table, the verdict and the plots, and any --html page")
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    add("--log-model", action="store_true", help="also the best variant's best model, both by validation")


def run(args: argparse.Namespace) -> None:
    systems: dict[str, list[Path]] = {}
    for name, _, file in (each.partition("=") for each in args.system):
        if not file:
            raise UserError("Give --system a name and a file, as in --system marian=output.txt.")
        systems.setdefault(name, []).append(Path(file).expanduser())
    _check_arguments(args, [path for files in systems.values() for path in files])
    choice = {"only": args.only, "baseline": args.baseline, "names": dict(args.rename), "systems": systems}
    with Progress("Comparing"):
        record = compare(args.folders, metric=args.metric, pool_code=args.pool_code, **choice)
    if args.log_model and not record["best"]:
        raise UserError("The validation sets differ, so no model is the best. Leave out --log-model.")
    if args.figures:  # first, because the other files may go into it
        args.figures.mkdir(parents=True, exist_ok=True)
    paths = {name: path for name in TEXTS if (path := getattr(args, name))}
    if STANDARD_OUTPUT not in paths.values():
        print(json_line(record) if args.json else as_terminal(record), flush=True)
    for name, path in paths.items():
        is_printed = path == STANDARD_OUTPUT
        text = TEXTS[name](record) if is_printed or name != "latex" else as_latex(record, path.stem)
        if is_printed:
            print(text, end="", flush=True)
        else:
            write_atomically(path, text.encode(errors="backslashreplace"))
            log.info("Wrote %s.", path)
    if args.html or args.figures or args.wandb:
        _draw(record, args)


def _check_arguments(args: argparse.Namespace, inputs: list[Path]) -> None:
    """Before any work, so that a mistake is refused quickly and no file is written."""
    if not args.wandb and (args.entity or args.project or args.log_model):
        raise UserError("--entity, --project and --log-model are for W&B. Add --wandb, or leave them out.")
    if args.no_captions and not args.figures:
        raise UserError("--no-captions is for the plots of --figures DIR. Add that, or leave it out.")
    outputs = {f"--{name}": path for name in (*TEXTS, "html") if (path := getattr(args, name))}
    printed = [option for option, path in outputs.items() if path == STANDARD_OUTPUT] + ["--json"] * args.json
    if "--html" in printed or len(printed) > 1:
        raise UserError(f"Give {printed[0]} the name of a file: only one table, or --json, can be printed.")
    taken = {}
    if args.figures:
        if any(path.exists() and not path.is_dir() for path in (args.figures, *args.figures.parents)):
            raise UserError(f"Cannot make the folder {args.figures}: a file is in the way. Choose another.")
        plots = [path for kind in (*FIGURE_KINDS, CAPTION) for path in args.figures.glob(f"*.{kind}")]
        for path in (args.figures, *filter(Path.is_symlink, plots)):
            refuse_own_file(path, "--figures", args.folders)
        taken[args.figures.resolve()] = "--figures"
    for option, path in outputs.items():
        if path == STANDARD_OUTPUT:
            continue
        if not (args.figures and path.parent == args.figures and not args.figures.exists()):
            check_output(path, option, inputs, args.folders)
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise UserError(f"{other} and {option} both name {path}. Give each a name of its own.")


def _draw(record: dict[str, Any], args: argparse.Namespace) -> None:
    from seq2lab.report.comparison.page import comparison_page
    from seq2lab.report.comparison.plots import plot_files

    with_captions = [*FIGURE_KINDS] if args.figures and not args.no_captions else ["png"] * args.wandb
    plots = plot_files(record, with_captions) if with_captions else {}
    if args.figures:
        endings = [*FIGURE_KINDS, *[CAPTION] * args.no_captions]
        figures = plot_files(record, endings, captions=False) if args.no_captions else plots
        for name, files in figures.items():
            for kind in endings:
                write_atomically(args.figures / f"{name}.{kind}", files[kind])
        apart = ", with the captions in text files" * args.no_captions
        log.info("Wrote %d plots to %s, as PDF and PNG%s.", len(figures), args.figures, apart)
    if page := args.html and comparison_page(record, attention_maps(record)):
        write_atomically(args.html, page)
        log.info("Wrote %s.", args.html)
    if args.wandb:
        from seq2lab.tracking.wandb_run import WandbSettings
        from seq2lab.tracking.wandb_upload import log_comparison

        pictures = {name: files["png"] for name, files in plots.items()}
        log_comparison(record, WandbSettings(args.entity, args.project), page, pictures, args.log_model)
