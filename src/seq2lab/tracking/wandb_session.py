"""One `wandb.init`, under guards that keep W&B from ending or holding the program.

The library is imported late, since it takes a second and reads `ENVIRONMENT` when it is imported.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, ImageOps

STEP = "trainer/global_step"
ENVIRONMENT = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
GRACE_SECONDS = 3.0  # beyond W&B's own time limits, which fail if its process, wandb-core, hangs
SETTINGS: dict[str, Any] = {"console": "off", "silent": True, "symlink": False, "use_dot_wandb": False}
SETTINGS |= {"save_code": False, "finish_timeout_raises": True, "stop_fn": lambda: None}  # or it sends Ctrl-C
# By default, W&B records the program's path, the command line, the folders, the host, git and packages.
NO_METADATA = {"x_disable_meta": True, "x_save_requirements": False, "host": "", "docker": ""}
NO_METADATA |= {"disable_git": True, "disable_job_creation": True, "sagemaker_disable": True}
NO_METADATA |= {"program": "seq2lab"}
NO_MONITOR = {"x_disable_stats": True, "x_disable_machine_info": True}  # it may ask a cloud's metadata server

Action = Callable[[Any], object]  # does something with W&B's run


class Session:
    """Holds W&B's `run`. No method raises: each returns what went wrong, or "" if nothing did."""

    def __init__(self, finish_seconds: float) -> None:
        self.run: Any = None
        self._finish_seconds, self._problem = finish_seconds, ""
        self._is_ours = False
        self._core: Any = None  # the process

    def open(self, options: dict[str, Any], with_metadata: bool, seconds: float) -> str:
        """`options` are the arguments of `wandb.init`."""
        import wandb

        files = options["dir"] / "wandb"
        os.environ.update(WANDB_CACHE_DIR=str(files / "cache"), WANDB_DATA_DIR=str(files / "data"))
        settings = SETTINGS | {"init_timeout": seconds, "finish_timeout": self._finish_seconds}
        settings |= {} if with_metadata else NO_METADATA
        settings |= {} if options["mode"] == "online" else NO_MONITOR
        with self._guarded(seconds):
            library: Any = wandb.sdk.wandb_setup.singleton()
            self._is_ours = not library._connection  # else the program has called W&B itself
            if self._is_ours and options["mode"] != "disabled":
                os.environ.pop("WANDB_SERVICE", None)  # another program's, with that program's settings
                hooks = sys.exit, sys.excepthook  # W&B replaces these
                self._core = library.ensure_service()._proc._process
                sys.exit, sys.excepthook = hooks
            reinit: Any = "create_new" if wandb.run else "default"
            run: Any = wandb.init(**options, resume="allow", reinit=reinit, settings=settings)
            self.run = run
            if run._interface:  # All that is logged passes through this, also from a user's callback.
                run._interface._publish = self._guarded(seconds)(run._interface._publish)
            if options["mode"] == "online":  # Or logging a table would wait for the service, for these two.
                run._public_api()
                run._assert_can_log_artifact = lambda _: None
            run.define_metric(STEP)
            run.define_metric("*", step_metric=STEP)
        return self._problem

    def attempt(self, action: Action) -> str:
        self._problem = ""
        with self._guarded(self._finish_seconds):
            action(self.run)
        return self._problem

    def close(self, exit_code: int) -> str:
        import wandb

        problem = self.attempt(lambda run: run and run.finish(exit_code))
        if not problem and self.run and not self.run.disabled:  # wandb-core tells of these only in its log
            problem = self.attempt(_check_log)
        if self._is_ours:
            self.attempt(lambda _: wandb.teardown())  # Only now are the run's files closed.
        self._is_ours, self._core = False, None
        return problem

    @property
    def was_terminated(self) -> bool:
        """Whether wandb-core got a SIGTERM, at which it writes and uploads what it has, and ends."""
        return self._core is not None and self._core.poll() == 128

    @contextmanager
    def _guarded(self, seconds: float) -> Iterator[None]:
        watchdog = threading.Timer(seconds + GRACE_SECONDS, lambda: self._core and self._core.kill())
        watchdog.start()
        try:
            yield
        except (Exception, SystemExit) as error:  # `wandb.teardown` exits if wandb-core has failed
            self._problem = reason(error)
        finally:
            watchdog.cancel()


def _check_log(run: Any) -> None:
    for sign in ("failed to save record", "filestream: fatal error"):
        if sign.encode() in Path(run.settings.log_internal).read_bytes():
            raise OSError(sign)


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Any:
    """A path stands for its picture."""
    import wandb

    cells = [[wandb.Image(cell) if isinstance(cell, Path) else cell for cell in row] for row in rows]
    return wandb.Table(list(columns), cells, allow_mixed_types=True)


def images(files: Sequence[tuple[Path | BinaryIO, str]]) -> list[Any]:
    """Pictures with their captions, padded to one size, since W&B keeps only one for a list."""
    import wandb

    pictures = [Image.open(file).convert("RGB") for file, _ in files]
    width, height = (max(each.size[axis] for each in pictures) for axis in (0, 1))
    padded = (ImageOps.expand(p, (0, 0, width - p.width, height - p.height), "white") for p in pictures)
    return [wandb.Image(each, caption=caption) for each, (_, caption) in zip(padded, files, strict=True)]


def reason(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def user_settings() -> Any:
    """W&B's settings, with WANDB_MODE and what `wandb offline` wrote. This starts no process."""
    os.environ.update(ENVIRONMENT)
    from wandb.sdk.wandb_setup import singleton

    return singleton().settings


def allowed_mode(user: Any) -> str:
    """What W&B's settings `user` allow: "online", "offline" or "disabled"."""
    return {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}.get(user.mode, "online")


def logged_in(user: Any) -> bool:
    """Whether W&B's settings `user` lead to a key. `wandb.login` would tell, but it asks the service."""
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return bool(user.api_key or user.identity_token_file or read_netrc_auth(host=user.base_url))
    except AuthenticationError:  # what the file holds is no key
        return False
