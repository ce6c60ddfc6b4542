"""The model folder: all that translating needs, and nothing that can run code.

spec.json            format version, the network's settings, languages, defaults of the search
weights.safetensors  the weights. Its header has a checksum that ties them to the settings and the
                     tokenizers and, from format 4 on, what they compute for a fixed input (fingerprint.py)
target.spm           the SentencePiece models
source.spm           only for text
backbone/            only for a pretrained encoder of pictures: a copy of its files
"""

import json
import logging
import shutil
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import safetensors.torch
import torch
from annotated_types import Interval, MinLen
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seq2lab.accelerate import speed_up
from seq2lab.core.atomic import atomic_file, write_atomically
from seq2lab.data.cache import file_digest
from seq2lab.data.overlap import set_digest
from seq2lab.data.tokenizer import Tokenizer
from seq2lab.errors import UserError
from seq2lab.inference.fingerprint import agree, fingerprint, fixed_conditions, repeatable_fingerprint
from seq2lab.models.build import build_network
from seq2lab.models.picture_encoders import PictureEncoder
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.search.options import SearchSettings
from seq2lab.settings import construct
from seq2lab.sources import Reader, Source, SourceSpec
from seq2lab.sources.backbone import Backbone
from seq2lab.sources.pictures import PictureSource
from seq2lab.sources.text import TextSource

log = logging.getLogger(__name__)

FORMAT = 4
SPEC, WEIGHTS, BACKBONE = "spec.json", "weights.safetensors", "backbone"
SOURCE_TOKENIZER, TARGET_TOKENIZER = "source.spm", "target.spm"


class CodeChanged(UserError):
    """A model's weights would compute something else than when they were saved."""


@dataclass(frozen=True)
class Spec:
    """What spec.json says of a model."""

    network: dict[str, Any]  # for `build_network`
    source_lang: str  # "" if unknown, which only sentences do not allow
    target_lang: str
    bleu_tokenizer: str
    search: SearchSettings
    length_factor: Annotated[float, Interval(gt=0, le=100)]  # target tokens allowed for each source token
    synthetic: bool  # trained on generated text
    metrics: Annotated[tuple[str, ...], MinLen(1)] = ("bleu", "chrf")  # the one that chose the model first
    group_references: bool = False  # whether rows with the same source are scored as one example
    source: SourceSpec = field(default_factory=SourceSpec)
    error_unit: Literal["token", "character"] | None = None  # of the error rate; None before format 4
    grouped_sets: tuple[str, ...] = ()  # digests of the run's drawn sets, which are so scored in any case

    def groups(self, sources: Iterable[str]) -> bool:
        """Whether the run would score the rows of this set that share a source as one example."""
        return self.group_references or set_digest(sources) in self.grouped_sets


@dataclass(frozen=True)
class Model:
    """A network with all that it needs to read and write text."""

    spec: Spec
    network: Seq2Seq
    source: Source
    target_tokenizer: Tokenizer

    @property
    def reader(self) -> Reader:
        return self.source.reader

    @property
    def source_tokenizer(self) -> Tokenizer:
        """For work that only text allows."""
        if not isinstance(self.reader, Tokenizer):
            raise UserError("This needs a model that reads text, and this one reads pictures.")
        return self.reader

    @property
    def tokenizers(self) -> tuple[Tokenizer | None, Tokenizer]:
        return self.reader if isinstance(self.reader, Tokenizer) else None, self.target_tokenizer


def new_model(spec: Spec, reader: Reader, target_tokenizer: Tokenizer) -> Model:
    source: Source
    if isinstance(reader, Tokenizer):
        network = build_network(spec.network, len(reader), len(target_tokenizer))
        source = TextSource(reader, spec.length_factor, spec.source)
    else:
        network = build_network(spec.network, spec.source.feature_size or 1, len(target_tokenizer))
        if not isinstance(encoder := network.encoder, PictureEncoder):
            raise UserError("Its sources are pictures, but its encoder reads text.")
        source = PictureSource(spec.source, encoder.picture_size, encoder.grid, reader)
    return Model(spec, network, source, target_tokenizer)


def save_model(model: Model, folder: Path) -> None:
    """Within one run only the weights change, so a crash leaves the previous model whole."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(reader := model.reader, Tokenizer):
        write_atomically(folder / SOURCE_TOKENIZER, reader.model)
    elif reader:
        _copy_backbone(reader, folder / BACKBONE)
    write_atomically(folder / TARGET_TOKENIZER, model.target_tokenizer.model)
    save_weights(model, folder / WEIGHTS)
    write_spec(model.spec, folder)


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
    # One entry, because safetensors writes several in a random order.
    header = " ".join([checksum, *(f"{number:.5f}" for number in computed.tolist())])
    write_atomically(path, safetensors.torch.save(weights, {"checksum": header}))


def load_model(path: Path, weights_file: Path | None = None) -> Model:
    """The model in a run folder or a model folder, on the CPU; or that model with a snapshot's weights."""
    folder = model_folder(path)
    try:
        spec = read_spec(folder)
        reads_text = spec.source.task.reads_text
        names = [SOURCE_TOKENIZER, TARGET_TOKENIZER] if reads_text else [TARGET_TOKENIZER]
        tokenizers = [(folder / name).read_bytes() for name in names]
        with safetensors.safe_open(weights_file or folder / WEIGHTS, "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            checksum, *numbers = (file.metadata() or {}).get("checksum", "").split(" ")
            computed = torch.tensor(list(map(float, numbers)), dtype=torch.float64, device="cpu")
            if checksum != _checksum(spec, tokenizers, weights):
                raise ValueError("its weights, settings and tokenizers do not match their checksum")
        reader = Tokenizer(tokenizers[0]) if reads_text else _own_backbone(folder, spec)
        build = partial(new_model, spec, reader, Tokenizer(tokenizers[-1]))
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
    model.network.load_state_dict(weights, strict=False)
    model.network.eval()
    return model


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
        copy.network.load_state_dict(weights, strict=False)
        source, target = copy.tokenizers
        return run(copy.network, len(source or target), len(target))


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def model_folder(path: Path) -> Path:
    for folder in (path / "model", path):
        if (folder / SPEC).is_file():
            return folder
    if (path / "config.yaml").is_file():
        raise UserError(
            f"{path} has no model yet: a run saves one at its first validation. Wait, or resume it."
        )
    raise UserError(
        f"There is no seq2lab model in {path}. Name a run's folder, or the model folder inside it."
    )


def write_spec(spec: Spec, folder: Path) -> None:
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


def _own_tensors(network: Seq2Seq) -> dict[str, Tensor]:
    """The network's state, with a tied weight under its first name only."""
    first_names: dict[int, str] = {}
    state = network.state_dict(keep_vars=True)
    return {name: each for name, each in state.items() if first_names.setdefault(id(each), name) == name}


def _checksum(spec: Spec, tokenizers: list[bytes], weights: Mapping[str, Tensor]) -> str:
    settings = json.dumps(spec.network, sort_keys=True) + (spec.source.backbone or "")
    checksum = zlib.crc32(settings.encode() + b"".join(tokenizers))
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].numpy().tobytes(), checksum)
    return f"{checksum:08x}"
