"""The script that holds one W&B run, in a process of its own. `wandb_run.py` starts it and says why.

Standard input has one JSON object a line: the run's description, things to log, then the summary.
Standard output answers likewise, with the events "connecting", "started", "failed" and "finished".
"""

import json
import netrc
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PROJECT = "seq2lab"
STEP = "trainer/global_step"
LENGTH, LENGTH_BLEU = "by_length/source_length", "by_length/test_bleu"
ORPHAN_SECONDS = 60


def main() -> None:
    # A scheduler signals every process of a job. Training decides when the run ends.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGUSR1"):
            signal.signal(number, signal.SIG_IGN)
    tempfile.tempdir = sys.argv[1]
    try:
        run = start(**json.loads(sys.stdin.readline()))
        if run is not None:
            serve(run)
    except Exception as error:
        report(error)
    # W&B's exit handler waits for the network without a limit. Its service ends when this process does.
    os._exit(0)


def answer(event: str, **details: Any) -> None:
    # Once training has been killed nobody listens, and the run must still be closed.
    with suppress(OSError):
        print(json.dumps({"event": event, **details}), flush=True)


def report(error: Exception) -> None:
    answer("failed", reason=" ".join(str(error).split())[:200] or type(error).__name__)


def logged_in(base_url: str) -> bool:
    """Whether there is a key for this server. `wandb.login` would tell, but it writes to the home folder."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    names = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    files = [path for name in names if (path := Path(name).expanduser()).is_file()]
    return bool(files) and urlsplit(base_url).netloc in netrc.netrc(files[0]).hosts


def start(mode: str, reachable: bool, options: dict[str, Any], argv: list[str], training_pid: int) -> Any:
    """The W&B run, or None where the user has disabled W&B."""
    import wandb

    sys.argv = argv  # W&B records the command line.
    # These hold WANDB_MODE, and what `wandb offline` wrote in the working directory.
    user = wandb.setup().settings
    if mode == "auto":
        mode = {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}.get(user.mode, "online")
    if mode == "disabled":
        answer("started", mode=mode)
        return None
    note = None
    if mode == "online" and not (user.api_key or logged_in(user.base_url)):
        mode, note = "offline", "not logged in"
    if mode == "online" and not reachable:
        mode, note = "offline", "the service does not answer"
    if mode == "online":
        answer("connecting")
    if user.sweep_id:
        # An agent locks the keys it sweeps, so that `data=multi30k` would hide all of `data.*`.
        options["config"] = {**options["config"], "resolved": options["config"]}
    options["project"] = options["project"] or user.project or PROJECT
    options["tags"] = list(dict.fromkeys([*options["tags"], *(user.run_tags or ())]))
    settings = wandb.Settings(
        console="off",
        symlink=False,
        use_dot_wandb=False,
        save_code=False,
        program=argv[0],
        x_stats_pid=training_pid,
    )
    if mode == "offline":
        # The system monitor may ask a cloud's metadata server about the machine.
        settings.x_disable_stats = settings.x_disable_machine_info = True
    options["mode"] = mode
    run = wandb.init(**options, resume="allow", settings=settings)
    run.define_metric(STEP)
    run.define_metric("*", step_metric=STEP)
    # An agent chooses these itself, whatever was asked for.
    identity = {"id": run.id, "project": run.project, "entity": run.entity or None}
    answer("started", mode=mode, note=note, identity=identity, url=run.url if mode == "online" else None)
    return run


def serve(run: Any) -> None:
    for line in sys.stdin:
        message = json.loads(line)
        if "exit_code" in message:
            run.summary.update(message["summary"])
            finish(run, message["exit_code"], message["seconds"] + ORPHAN_SECONDS)
            return
        try:
            WRITERS[message.pop("kind")](run, **message)
        except Exception as error:
            report(error)
    # Training was killed. What it logged is kept.
    finish(run, 1, ORPHAN_SECONDS)


def finish(run: Any, exit_code: int, seconds: float) -> None:
    import wandb

    # Training gives up on this process sooner, unless it has been killed.
    threading.Timer(seconds, os._exit, [1]).start()
    service_log = Path(run.settings.log_internal)
    run.finish(exit_code=exit_code)
    wandb.teardown()  # Only now are the run's files closed.
    # The service tells of a write that failed nowhere but in its log.
    if b"failed to save record" in service_log.read_bytes():
        raise OSError("it could not write its files")
    answer("finished")


def log_step(
    run: Any, step: int, metrics: dict[str, float], samples: list[list[str]], maps: list[list[str]]
) -> None:
    import wandb

    # Not `step=`: W&B drops a row whose step is lower than the last, as after resuming from a checkpoint.
    run.log({**metrics, STEP: step})
    # A row of their own: an unreadable picture, or a table that the service refuses, loses the whole row.
    media: dict[str, Any] = {}
    if samples:
        media["val/samples"] = wandb.Table(columns=["source", "reference", "translation"], data=samples)
    if maps:
        media["val/attention"] = [wandb.Image(path, caption=caption) for path, caption in maps]
    if media:
        run.log({**media, STEP: step})


def log_lengths(run: Any, points: list[list[float]]) -> None:
    # Rows of history and not a table, because W&B can average only those over seeds.
    run.define_metric(LENGTH, hidden=True)
    run.define_metric(LENGTH_BLEU, step_metric=LENGTH)
    for length, bleu in points:
        run.log({LENGTH: length, LENGTH_BLEU: bleu})


def log_comparison(
    run: Any,
    columns: list[str | int],
    rows: list[list[Any]],
    html: str | None,
    figures: list[str],
    model: str | None,
) -> None:
    import wandb

    row: dict[str, Any] = {"comparison/table": wandb.Table(columns, rows, allow_mixed_types=True)}
    if html:  # `inject` would make the page fetch W&B's style sheet.
        row["comparison/page"] = wandb.Html(html, inject=False, data_is_not_path=True)
    if pictures := [path for path in map(Path, figures) if path.suffix == ".png"]:
        row["comparison/figures"] = [wandb.Image(str(path), caption=path.stem) for path in pictures]
    run.log(row)
    for path in map(Path, figures):
        if path not in pictures:  # W&B would link to it, and the next comparison may overwrite it.
            run.save(shutil.copy(path, run.dir), base_path=run.dir, policy="now", glob=False)
    if model:
        name = re.sub(r"[^\w.-]+", "-", run.group or run.name, flags=re.ASCII)[:100]
        artifact = wandb.Artifact(f"{name}-model".lstrip("-"), type="model")
        artifact.add_dir(model, skip_cache=True)
        run.log_artifact(artifact)
        if not run.offline:
            artifact.wait()  # Nothing else tells of a refused upload.


WRITERS: dict[str, Callable[..., None]] = {
    "step": log_step,
    "lengths": log_lengths,
    "comparison": log_comparison,
}

if __name__ == "__main__":
    main()
