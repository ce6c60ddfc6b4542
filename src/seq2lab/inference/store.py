"""The model folder: all that translating needs, and nothing that can run code.

spec.json            format version, the network's settings, languages, defaults of the search
weights.safetensors  the weights. Its header has a checksum that ties them to the settings and the
                     tokenizers and, from format 4 on, what they compute for a fixed input (fingerprint.py)
target.spm           the SentencePiece models
source.spm           only for text
backbone/            only for a pretrained encoder of pictures: a copy of its files

A fine-tuned model of Hugging Face's has that model's config and tokenizer files in place of the .spm files,
and its weights under transformers' names in model.safetensors. So `from_pretrained` opens the folder too.
"""

import json
import logging
import shutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seq2lab.accelerate import speed_up
from seq2lab.core.atomic import atomic_file, write_atomically
from seq2lab.core.hub import SAFETENSORS, is_hub_name
from seq2lab.data.cache import file_digest
from seq2lab.data.pretrained_tokenizer import PretrainedTokenizer, load_tokenizer, read_tokenizers
from seq2lab.errors import UserError
from seq2lab.inference.fingerprint import agree, fingerprint, fixed_conditions, repeatable_fingerprint
from seq2lab.inference.folder import SPEC, model_folder
from seq2lab.inference.model import Model, Spec, new_model
from seq2lab.inference.pretrained import LONGEST_OUTPUT, load_pretrained, with_languages
from seq2lab.inference.pretrained_settings import GENERATION, Languages, generation_config
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.settings import construct
from seq2lab.sources.backbone import Backbone

log = logging.getLogger(__name__)

FORMAT = 6
WEIGHTS, BACKBONE = "weights.safetensors", "backbone"
SOURCE_TOKENIZER, TARGET_TOKENIZER = "source.spm", "target.spm"


class CodeChanged(UserError):
    """A model's weights would compute something else than when they were saved."""


def save_model(model: Model, folder: Path) -> None:
    """Within one run only the weights change, so a crash leaves the previous model whole."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(target := model.target_tokenizer, PretrainedTokenizer):
        files = target.files
    else:
        names = SOURCE_TOKENIZER, TARGET_TOKENIZER
        files = {name: each.model for name, each in zip(names, model.tokenizers, strict=True) if each}
    for name, content in files.items():
        write_atomically(folder / name, content)
    if isinstance(model.reader, Backbone):
        _copy_backbone(model.reader, folder / BACKBONE)
    save_weights(model, folder / weights_name(model.spec))
    write_spec(model.spec, folder)


def weights_name(spec: Spec) -> str:
    """`from_pretrained` knows only the softmax, and must not find weights that need another normaliser."""
    return (
        SAFETENSORS[0]
        if spec.pretrained and spec.network.get("normaliser", "softmax") == "softmax"
        else WEIGHTS
    )


def _copy_backbone(backbone: Backbone, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, digest in backbone.files.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            with (backbone.folder / name).open("rb") as original, atomic_file(folder / name) as copy:
                shutil.copyfileobj(original, copy)


def save_weights(model: Model, path: Path) -> None:
    weights = {name: each.detach().cpu().contiguous() for name, each in _own_tensors(model.network).items()}
    checksum = _checksum(model.spec, [each.model for each in model.tokenizers if each], weights)
    build = partial(new_model, model.spec, model.reader, model.target_tokenizer)
    try:
        described = _described(build, weights)
        for name in sorted(_own_classes(model.network) - _own_classes(described)):
            _warn_once(f"The saved model lacks your {name}. Put it in place in a part's constructor.")
        computed = _run_on_copy(repeatable_fingerprint, build, weights)
    except Exception as error:  # a user's part may need a GPU or longer sentences, and is saved all the same
        _warn_once(
            f"The saved model cannot notice later edits to its code. A trial on the CPU gave {error!r}."
        )
        computed = torch.empty(0)
    header = " ".join([checksum, *(f"{number:.5f}" for number in computed.tolist())])
    entries = {"checksum": header} | ({"format": "pt"} if model.spec.pretrained else {})
    # safetensors writes the entries in a random order, and the same weights are to give the same file.
    first, second = f'"checksum":"{header}"'.encode(), b'"format":"pt"'
    content = safetensors.torch.save(weights, entries).replace(
        second + b"," + first, first + b"," + second, 1
    )
    write_atomically(path, content)


def load_model(
    path: Path | str, weights_file: Path | None = None, languages: Languages | None = None
) -> Model:
    """The model of a run folder, a model folder or hf:NAME, on the CPU; or with a snapshot's weights."""
    if is_hub_name(path):
        return load_pretrained(Path(path).as_posix(), languages or Languages())
    folder = model_folder(Path(path).expanduser())
    try:
        spec = read_spec(folder)
        reads_text = spec.source.task.reads_text
        names = [SOURCE_TOKENIZER, TARGET_TOKENIZER] if reads_text else [TARGET_TOKENIZER]
        tokenizers = (
            read_tokenizers(folder) if spec.pretrained else [(folder / name).read_bytes() for name in names]
        )
        with safetensors.safe_open(weights_file or folder / weights_name(spec), "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            checksum, *numbers = (file.metadata() or {}).get("checksum", "").split(" ")
            computed = torch.tensor(list(map(float, numbers)), dtype=torch.float64, device="cpu")
            if checksum != _checksum(spec, tokenizers, weights):
                raise ValueError("its weights, settings and tokenizers do not match their checksum")
        reader = load_tokenizer(tokenizers[0]) if reads_text else _own_backbone(folder, spec)
        build = partial(new_model, spec, reader, load_tokenizer(tokenizers[-1]))
    except UserError as error:
        raise UserError(f"Cannot load {folder}. {error}") from None
    except (OSError, ValueError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{folder} is damaged, or is not a seq2lab model: {error}. Copy the whole folder again."
        ) from None
    try:  # apart from the above, so that an error in a user's part keeps its traceback
        _described(build, weights)
        is_unchanged = not numbers or agree(computed, _run_on_copy(fingerprint, build, weights))
        model = build()
    except UserError as error:
        raise UserError(f"Cannot load {folder}. {error}") from None
    if not is_unchanged:
        raise CodeChanged(
            f"Cannot load {folder}. The code of its network has changed since it was saved, and computes "
            "something else from the same weights. Undo the edit, and register the edited part under a new "
            "name; or train the model again."
        )
    _stored(model.network).load_state_dict(weights, strict=False)
    model.network.eval()
    return with_languages(model, folder, languages) if spec.pretrained and languages else model


def _own_backbone(folder: Path, spec: Spec) -> Backbone | None:
    if not spec.source.backbone:
        return None
    backbone = Backbone(folder / BACKBONE, speed_up, spec.source.backbone)
    if backbone.digest != spec.source.backbone:
        raise UserError("Its backbone is not the one that it was trained on. Copy the whole folder again.")
    return backbone


def _described(build: Callable[[], Model], weights: Mapping[str, Tensor]) -> Seq2Seq:
    """The network that a spec describes, without its weights; or an error if these do not fit it."""
    # On the meta device tensors take no memory, so a spec cannot ask for more than its weights hold.
    try:
        with torch.device("meta"), _Uninitialised():
            described = build()
    except (RuntimeError, TypeError) as error:
        if "meta" not in str(error):
            raise
        described = build()  # a user's constructor reads a tensor's value
    shapes = {name: each.shape for name, each in _own_tensors(described.network).items()}
    if shapes != {name: each.shape for name, each in weights.items()}:
        raise UserError(
            "Its weights do not fit the network that it describes: it is damaged, or a plugin has changed."
        )
    return described.network


def _own_classes(network: Seq2Seq) -> set[str]:
    """The names of its modules' classes, less those that training and the fast paths put in."""
    classes = {base for module in network.modules() for base in type(module).__mro__}
    return {each.__name__ for each in classes if not each.__module__.startswith("seq2lab.")}


def _run_on_copy(
    run: Callable[[Seq2Seq, int, int], Tensor], build: Callable[[], Model], weights: Mapping[str, Tensor]
) -> Tensor:
    """`run` a new, plain network with these weights. The one in use may have hooks and fast paths."""
    with fixed_conditions():
        with _Uninitialised():
            copy = build()
        _stored(copy.network).load_state_dict(weights, strict=False)
        source, target = copy.tokenizers
        return run(copy.network, len(source or target), len(target))


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def write_spec(spec: Spec, folder: Path) -> None:
    if spec.pretrained:
        tokenizer = PretrainedTokenizer(read_tokenizers(folder)[1])
        write_atomically(folder / GENERATION, generation_config(spec.search, tokenizer, LONGEST_OUTPUT))
    write_atomically(folder / SPEC, json.dumps({"format": FORMAT, **asdict(spec)}, indent=2) + "\n")


def read_spec(folder: Path) -> Spec:
    stored = json.loads((folder / SPEC).read_bytes())
    if not isinstance(stored, dict) or not isinstance(version := stored.pop("format", None), int):
        raise ValueError(f"{SPEC} has no format version")
    if not 1 <= version <= FORMAT:
        raise UserError(f"It has format {version}, and this seq2lab reads up to {FORMAT}. Upgrade seq2lab.")
    if version == 1 and isinstance(stored.get("search"), dict):
        # Format 1 does not say what the model was trained on. Most corpora hold single sentences.
        stored["search"].setdefault("split_sentences", True)
    return construct(Spec, stored, "spec")


class _Uninitialised(TorchFunctionMode):
    """Zeros in place of random weights. Drawing is slow, and on the meta device imports torch's compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta or isinstance(tensor, torch.nn.Parameter):
                with torch.no_grad():
                    return tensor.zero_()
        return func(*args, **(kwargs or {}))


def _stored(network: Seq2Seq) -> torch.nn.Module:
    """The module whose names the stored weights have."""
    return getattr(network, "pretrained", network)


def _own_tensors(network: Seq2Seq) -> dict[str, Tensor]:
    """The network's state, with a tied weight under its first name only."""
    first_names: dict[int, str] = {}
    state = _stored(network).state_dict(keep_vars=True)
    return {name: each for name, each in state.items() if first_names.setdefault(id(each), name) == name}


def _checksum(spec: Spec, tokenizers: list[bytes], weights: Mapping[str, Tensor]) -> str:
    settings = json.dumps(spec.network, sort_keys=True) + (spec.source.backbone or "")
    checksum = zlib.crc32(settings.encode() + b"".join(tokenizers))
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].numpy().tobytes(), checksum)
    return f"{checksum:08x}"
