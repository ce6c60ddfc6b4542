"""Giving a new network the weights of its parent, whose vocabularies may be other ones."""

import logging

import torch

from seq2lab.config.network import stand_in
from seq2lab.data.tokenizer import SentencePieceTokenizer, Tokenizer
from seq2lab.inference.store import Model

log = logging.getLogger(__name__)


@torch.no_grad()
def take_weights(model: Model, parent: Model) -> None:
    """A weight with a row for each token keeps the rows of the pieces that both have. The others stay new."""
    own, theirs = model.network.state_dict(), parent.network.state_dict()
    if not model.spec.pretrained and any(map(_differ, model.tokenizers, parent.tokenizers)):
        shared = [*map(_shared_pieces, model.tokenizers, parent.tokenizers)]
        for name, axis, side in _token_axes(model, parent):
            new, old = shared[side]
            theirs[name] = own[name].index_copy(axis, new, theirs[name].index_select(axis, old))
        for name, tokenizer, (new, _) in zip(("source", "target"), model.tokenizers, shared, strict=True):
            if tokenizer:
                log.info(f"{len(new):,} of the {len(tokenizer):,} {name} pieces keep the parent's weights.")
    # A pretrained model's tags follow its own tokens. It may get another normaliser, with weights of its own.
    for name, weight in theirs.items():
        if name in own:
            own[name][tuple(map(slice, weight.shape))] = weight


def _differ(ours: Tokenizer | None, theirs: Tokenizer | None) -> bool:
    return bool(ours and theirs and ours.model != theirs.model)


def _shared_pieces(ours: Tokenizer | None, theirs: Tokenizer | None) -> torch.Tensor:
    """[2,n]: the ids that they have in the one, and in the other."""
    if not (isinstance(ours, SentencePieceTokenizer) and isinstance(theirs, SentencePieceTokenizer)):
        return torch.empty(2, 0)
    before = {name: token for token, name in enumerate(theirs.names())}
    return torch.tensor(
        [(token, before[name]) for token, name in enumerate(ours.names()) if name in before]
    ).T


def _token_axes(model: Model, parent: Model) -> list[tuple[str, int, int]]:
    """The weights' axes that grow with the source's vocabulary (0) or the target's (1), in any module."""
    source, target = model.tokenizers
    sizes = [len(source) if source else model.spec.source.feature_size or 1, len(target)]
    # Each side grows by another number, which then tells its axes. A network may need both to be one size.
    growth = [0 if not source else 1 if _differ(source, target) or _differ(*parent.tokenizers) else 2, 2]
    with torch.random.fork_rng(devices=[]):
        grown = stand_in(model.spec.network, *map(sum, zip(sizes, growth, strict=True))).state_dict()
    return [
        (name, axis, larger - size - 1)
        for name, weight in model.network.state_dict().items()
        for axis, (size, larger) in enumerate(zip(weight.shape, grown[name].shape, strict=True))
        if larger != size
    ]
