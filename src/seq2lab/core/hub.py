"""Pretrained models from Hugging Face: finding their files, and loading them without running their code."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seq2lab.errors import UserError

HUB = "hf:"  # how a name begins that stands for a pretrained model
SAFETENSORS = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")
SAFELY = {"trust_remote_code": False, "local_files_only": True}


def is_hub_name(name: object) -> bool:
    return str(name).startswith(HUB)


def import_transformers(extra: str = "pretrained") -> Any:
    try:
        import transformers
    except ImportError:
        raise UserError(
            f"A pretrained model needs transformers. In seq2lab's folder: pip install '.[{extra}]'"
        ) from None
    transformers.logging.set_verbosity_error()  # it would list the weights that nothing uses
    transformers.logging.disable_progress_bar()
    return transformers


def local_folder(name: str, setting: str) -> Path | None:
    """None if `name` may be a repository's."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder.absolute()
    if name.startswith(("/", ".", "~")) or name.partition("@")[0].count("/") > 1 or "\\" in name:
        raise UserError(f"There is no folder {name}. Check {setting}.")
    return None


def find_files(name: str, patterns: Sequence[str], needed: Sequence[Sequence[str]], setting: str) -> Path:
    """The folder that `name` is, or that holds the download of NAME or NAME@REVISION.

    The network is left alone if the cache has a file of each kind that is `needed`.
    """
    if folder := local_folder(name, setting):
        return folder
    repository, _, revision = name.partition("@")
    from huggingface_hub import snapshot_download, utils

    wanted: dict[str, Any] = {"revision": revision or None, "allow_patterns": list(patterns)}
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(repository, local_files_only=True, **wanted))
        if all(has_any(folder, kind) for kind in needed):
            return folder
    utils.enable_progress_bars()
    try:
        return Path(snapshot_download(repository, **wanted))
    except Exception as error:  # the errors of its HTTP library have no common class
        raise UserError(
            f"{name} is no folder, and cannot be downloaded: {first_line(error)} Check {setting}. "
            "Without a network, give a folder that holds a copy."
        ) from None


def has_any(folder: Path, patterns: Sequence[str]) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def load_safely(load: Callable[..., Any], folder: Path, **options: Any) -> Any:
    """Call a `from_pretrained`."""
    import torch  # reading a corpus need not wait for it

    # Loading must not shift the draws of a run, nor make tensors that only inference can use.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        try:
            return load(folder, **options, **SAFELY)
        except Exception as error:  # a stranger's files can fail in any way
            raise UserError(
                f"Cannot load the model in {folder}: {first_line(error)} It must be whole, and of a kind "
                "that transformers has built in, since no code of a model's own is run."
            ) from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
