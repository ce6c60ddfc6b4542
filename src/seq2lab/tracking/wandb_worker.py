"""The script that holds one W&B run, in a process of its own. `wandb_process.py` starts it and says why.

Standard input and output have one JSON object a line:

    answer "ready", with the mode that the user's W&B settings allow
    read the arguments of `open_run`, and answer "opened"
    read messages for `WRITERS`, and answer "failed" for each that cannot be written
    read the message "finish", and answer "finished"

Any other error is the answer "ended".
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

PROJECT = "seq2lab"
STEP = "trainer/global_step"
ORPHAN_SECONDS = 60
# The run opens whenever the service answers. Training decides when to give up.
KEEP_TRYING: dict[str, Any] = {"init_timeout": 1_000_000, "x_graphql_retry_max": 1_000_000}
# By default, W&B records the command line, the folders, the host, the git state and the packages.
NO_METADATA: dict[str, Any] = {
    "x_disable_meta": True,
    "x_save_requirements": False,
    "disable_git": True,
    "disable_job_creation": True,
    "sagemaker_disable": True,
    "host": "",
    "docker": "",
    "program": "seq2lab",
}


def main() -> None:
    # A scheduler signals every process of a job. Training decides when the run ends.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGUSR1"):
            signal.signal(number, signal.SIG_IGN)
    tempfile.tempdir = sys.argv[1]
    inbox: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
    threading.Thread(target=read_input, args=[inbox], daemon=True).start()
    messages = iter(inbox.get, None)
    try:
        import wandb

        # These hold WANDB_MODE, and what `wandb offline` wrote in the working directory.
        user = wandb.setup().settings
        answer("ready", mode=allowed_mode(user), logged_in=logged_in(user))
        serve(open_run(user, **next(messages)), messages)
    except Exception as error:
        answer("ended", reason=reason(error))
    # W&B's exit handler waits for the network without a limit. Its service ends when this process does.
    os._exit(0)


def read_input(inbox: SimpleQueue[dict[str, Any] | None]) -> None:
    """The input ends only if training is killed. The run is then closed, within a limit."""
    with suppress(ValueError):  # half a line
        for line in sys.stdin:
            inbox.put(json.loads(line))
    inbox.put(None)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def answer(event: str, **details: Any) -> None:
    # If training was killed, this pipe is broken, and the run must still be closed.
    with suppress(OSError):
        print(json.dumps({"event": event, **details}), flush=True)


def reason(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def allowed_mode(user: Any) -> str:
    """What W&B's settings `user` allow: "online", "offline" or "disabled"."""
    return {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}.get(user.mode, "online")


def logged_in(user: Any) -> bool:
    """Whether W&B's settings `user` lead to a key. `wandb.login` would tell, but it asks the service."""
    import wandb
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return bool(user.api_key or user.identity_token_file or read_netrc_auth(host=user.base_url))
    except wandb.errors.AuthenticationError:  # what the file holds is no key
        return False


def open_run(user: Any, mode: str, options: dict[str, Any], argv: list[str] | None, training_pid: int) -> Any:
    """Without `argv`, W&B learns nothing about the command or the machine."""
    import wandb

    if user.sweep_id:
        # An agent locks the keys it sweeps, so that `data=multi30k` would hide all of `data.*`.
        options["config"] = {**options["config"], "resolved": options["config"]}
    options["project"] = options["project"] or user.project or PROJECT
    options["tags"] = list(dict.fromkeys([*options["tags"], *(user.run_tags or ())]))
    sys.argv = argv or ["seq2lab"]
    settings = wandb.Settings(
        console="off",
        symlink=False,
        use_dot_wandb=False,
        save_code=False,
        x_stats_pid=training_pid,
        **KEEP_TRYING,
        **({"program": argv[0]} if argv else NO_METADATA),
    )
    if mode == "offline":
        # The system monitor may ask a cloud's metadata server about the machine.
        settings.x_disable_stats = settings.x_disable_machine_info = True
    options["mode"] = mode
    run = wandb.init(**options, resume="allow", settings=settings)
    run.define_metric(STEP)
    run.define_metric("*", step_metric=STEP)
    answer(
        "opened",
        # An agent chooses these itself, whatever was asked for.
        identity={"id": run.id, "project": run.project, "entity": run.entity or None},
        url=run.url if mode == "online" else None,
        files=run.dir,
        log=run.settings.log_internal,
    )
    return run


def serve(run: Any, messages: Iterator[dict[str, Any]]) -> None:
    import wandb

    exit_code = 1  # if training is killed, and the input ends early
    for message in messages:
        if message["kind"] == "finish":
            exit_code = message["content"]["exit_code"]
            break
        try:
            WRITERS[message["kind"]](run, **message["content"])
        except Exception as error:
            answer("failed", number=message["number"], reason=reason(error))
    service_log = Path(run.settings.log_internal)
    run.finish(exit_code=exit_code)
    wandb.teardown()  # Only now are the run's files closed.
    # The service reports these failures only in its log.
    for sign, cause in [
        (b"failed to save record", "it could not write its files"),
        (b"filestream: fatal error", "the service refused the upload"),
    ]:
        if sign in service_log.read_bytes():
            raise OSError(cause)
    answer("finished")


def write_row(run: Any, **content: Any) -> None:
    # Not `step=`: W&B drops a row whose step is lower than the last, as after resuming from a checkpoint.
    run.log(_with_media(**content))


def write_summary(run: Any, **content: Any) -> None:
    run.summary.update(_with_media(**content))


def write_model(run: Any, name: str, folder: str) -> None:
    import wandb

    artifact = wandb.Artifact(name, type="model")
    artifact.add_dir(folder, skip_cache=True)
    run.log_artifact(artifact)
    if not run.offline:
        artifact.wait()  # Only this reports a refused upload.


def write_media_files(run: Any, files: str) -> None:
    """The pictures and tables of an interrupted upload, whose rows may have arrived without them."""
    if Path(files, "media").exists():
        shutil.copytree(Path(files, "media"), Path(run.dir, "media"), dirs_exist_ok=True)
        for path in Path(run.dir, "media").rglob("*.*"):
            run.save(path, base_path=run.dir, policy="now", glob=False)


def _with_media(
    values: dict[str, Any] | None = None,
    tables: dict[str, tuple[list[Any], list[list[Any]]]] | None = None,
    images: dict[str, list[tuple[str, str]]] | None = None,
    pages: dict[str, str] | None = None,
) -> dict[str, Any]:
    """A table is its columns and rows, an image its file and caption, and a page its HTML.

    A cell that shows a picture is {"image": FILE}.
    """
    import wandb

    content = dict(values or {})
    for key, (columns, rows) in (tables or {}).items():
        cells = [[wandb.Image(c["image"]) if isinstance(c, dict) else c for c in row] for row in rows]
        content[key] = wandb.Table(columns, cells, allow_mixed_types=True)
    for key, files in (images or {}).items():
        content[key] = [wandb.Image(path, caption=caption) for path, caption in files]
    for key, page in (pages or {}).items():  # `inject` would make the page fetch W&B's style sheet.
        content[key] = wandb.Html(page, inject=False, data_is_not_path=True)
    return content


WRITERS: dict[str, Callable[..., None]] = {
    "row": write_row,
    "summary": write_summary,
    "model": write_model,
    "media_files": write_media_files,
}

if __name__ == "__main__":
    main()
