"""Saving the dashboard as a view of a W&B project. `dashboard_panels.py` says what it shows."""

import os
import sys
from importlib.util import find_spec
from typing import Any

from seq2lab.commands import command
from seq2lab.data.kinds import SourceKind
from seq2lab.errors import UserError
from seq2lab.metrics.base import Metric
from seq2lab.tracking.wandb_session import ENVIRONMENT, PROJECT, allowed_mode, logged_in, reason


def describe(metric: Metric, kind: SourceKind) -> dict[str, Any]:
    """The view as W&B would be sent it. This needs no account and no network."""
    _prepare()
    from seq2lab.tracking.dashboard_panels import workspace

    # The library has no public way to serialise a workspace without saving it.
    return (
        workspace("", "", metric, kind)
        ._to_model()
        .spec.model_dump(mode="json", by_alias=True, exclude_none=True)
    )


def create(entity: str | None, project: str | None, metric: Metric, kind: SourceKind) -> str:
    """Save a new view, and return its address. The defaults are those of a training run."""
    _prepare()
    import wandb

    from seq2lab.tracking.dashboard_panels import workspace

    user = wandb.setup().settings
    project = project or user.project or PROJECT
    try:
        _refuse_unless_online(user)
        entity = entity or user.entity or wandb.Api().default_entity
        if not entity:
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        return workspace(entity, project, metric, kind).save().url
    except wandb.errors.AuthenticationError as error:
        raise UserError(
            f"W&B did not let you in ({reason(error)}). "
            f"Check the network, or log in again with: {command('wandb', 'login', '--relogin')}"
        ) from None
    except UserError:
        raise
    except Exception as error:  # the library's errors have no common class
        raise UserError(
            f"W&B did not save the dashboard in the project {project} ({reason(error)}). "
            "Check --entity and --project. A project exists once a run has been uploaded to it."
        ) from None
    finally:
        wandb.teardown()


def _prepare() -> None:
    if not find_spec("wandb_workspaces"):
        raise UserError(
            "The dashboard needs one more package. Install it with: "
            + command(sys.executable, "-m", "pip", "install", "wandb-workspaces")
        )
    os.environ.update(ENVIRONMENT)


def _refuse_unless_online(user: Any) -> None:
    """Asked without a key, the library would prompt for one."""
    if not logged_in(user):
        raise UserError(
            f"You are not logged in to W&B. Log in with `{command('wandb', 'login')}`, "
            "or add --json to see what would be created."
        )
    if allowed_mode(user) != "online":
        raise UserError(
            f"W&B's mode is {user.mode}, so nothing was sent. "
            f"Unset WANDB_MODE, or run `{command('wandb', 'online')}` in this folder."
        )
