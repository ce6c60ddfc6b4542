"""Finding a model by its name, without torch."""

from pathlib import Path

from seq2lab.core.hub import HUB, is_hub_name, local_folder
from seq2lab.errors import UserError

SPEC = "spec.json"


def check_model(name: Path | str) -> None:
    """Refuse a path that holds no model. A name on the Hub passes."""
    if is_hub_name(name):
        local_folder(Path(name).as_posix().removeprefix(HUB), f"the name after {HUB}")
    else:
        model_folder(Path(name).expanduser())


def model_folder(path: Path) -> Path:
    for folder in (path / "model", path):
        if (folder / SPEC).is_file():
            return folder
    if (path / "config.json").is_file():
        raise UserError(f"{path} is no seq2lab model. If it is one of Hugging Face's, name it hf:{path}.")
    if (path / "config.yaml").is_file():
        raise UserError(
            f"{path} has no model yet: a run saves one at its first validation. Wait, or resume it."
        )
    raise UserError(
        f"There is no seq2lab model in {path}. Name a run's folder, or the model folder inside it."
    )
