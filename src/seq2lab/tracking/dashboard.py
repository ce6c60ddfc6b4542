"""Saving a view in a W&B project. `cli/dashboard.py` says what the dashboard shows."""

from collections.abc import Callable
from typing import Any

from seq2lab.core.commands import command
from seq2lab.errors import UserError
from seq2lab.tracking.wandb_run import PROJECT
from seq2lab.tracking.wandb_session import allowed_mode, logged_in, reason


def save_view(entity: str | None, project: str | None, workspace: Callable[[str, str], Any]) -> str:
    """Save `workspace(entity, project)`, and return its address. The defaults are those of a training run."""
    import wandb

    user = wandb.setup().settings
    project = project or user.project or PROJECT
    try:
        _refuse_unless_online(user)
        entity = entity or user.entity or wandb.Api().default_entity
        if not entity:
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        return workspace(entity, project).save().url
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
