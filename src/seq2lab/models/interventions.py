"""Reading and replacing the weights of every attention in a network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from seq2lab.data.tokenizer import BOS
from seq2lab.errors import UserError
from seq2lab.models.attention import NoAttention
from seq2lab.models.encoders import Encoded
from seq2lab.models.normalisers import Normalising

Kind = Literal["cross", "encoder", "decoder"]  # the attention to the source, and each half's self-attention


class Site(NamedTuple):
    """Where in a network some weights are from."""

    kind: Kind
    layer: int  # from 0
    allowed: Tensor  # the positions that may get weight; it broadcasts to the weights


Change = Callable[[Tensor, Site], Tensor]


def attentions(network: nn.Module) -> Iterator[tuple[Kind, int, Normalising]]:
    """Each attention, with its kind and layer. One that is part of another is not listed."""
    layers: Counter[Kind] = Counter()
    listed: set[nn.Module] = set()
    for name, module in network.named_modules():
        if isinstance(module, Normalising) and module not in listed:
            listed.update(module.modules())
            kind: Kind = (
                "cross" if module.reads_source else "encoder" if name.startswith("encoder") else "decoder"
            )
            yield kind, layers[kind], module
            layers[kind] += 1


@contextmanager
def intervene(
    network: nn.Module, change: Change, kinds: Collection[Kind] = ("cross", "encoder", "decoder")
) -> Iterator[None]:
    """Meanwhile, attentions of these `kinds` use `change(weights, site)` for their weights [B,heads,Q,S].

    A recurrent decoder's attention has one head, and calls it at each step.
    """
    with ExitStack() as stack:
        for kind, layer, attention in attentions(network):
            for part in attention.modules():
                if kind in kinds and isinstance(part, Normalising):
                    stack.callback(setattr, part, "intervention", part.intervention)
                    part.intervention = partial(_changed, change, kind, layer, part.intervention)
        yield


@contextmanager
def unobserved(network: nn.Module) -> Iterator[None]:
    """Meanwhile, no intervention sees or changes the weights."""
    with ExitStack() as stack:
        for part in network.modules():
            if isinstance(part, Normalising) and part.intervention:
                stack.callback(setattr, part, "intervention", part.intervention)
                part.intervention = None
        yield


def _changed(
    change: Change, kind: Kind, layer: int, earlier: Callable | None, weights: Tensor, allowed: Tensor
) -> Tensor:
    weights = weights if earlier is None else earlier(weights, allowed)
    if weights.dim() == 4:
        return change(weights, Site(kind, layer, allowed))
    return change(weights[:, None], Site(kind, layer, allowed.expand_as(weights)[:, None]))[:, 0]


class Record:
    """The weights with which a decoder has attended to the source, in one pass of teacher forcing."""

    def __init__(self) -> None:
        self.layers: defaultdict[int, list[Tensor]] = defaultdict(list)

    def keep(self, weights: Tensor, site: Site) -> Tensor:
        self.layers[site.layer].append(weights)
        return weights

    def by_head(self, weights: Tensor) -> Tensor:
        """[B,layers,heads,T,S]. Where there is just one head, it is the decoder's own `weights` [B,T,S]."""
        if sum(steps[0].shape[1] for steps in self.layers.values()) <= 1:
            return weights[:, None, None]
        return torch.stack([torch.cat(steps, 2) for steps in self.layers.values()], 1)


@contextmanager
def recording(network: nn.Module) -> Iterator[Record]:
    with intervene(network, (record := Record()).keep, ["cross"]):
        yield record


def weights_by_head(network: nn.Module, source: Tensor, target: Tensor) -> Tensor | None:
    """The attention [B,layers,heads,T,S] while `target` is forced; None for a network without any."""
    with recording(network) as record:
        _, weights = network(source, target)
    return None if weights is None else record.by_head(weights)


@torch.no_grad()
def require_normaliser(network: Any) -> None:
    """Take a step of the decoder, and refuse a network in which model.normaliser would miss an attention."""
    found = {
        (kind, layer): each for kind, layer, each in attentions(network) if type(each) is not NoAttention
    }
    unreached = {site: each for site, each in found.items() if site[0] != "encoder"}
    states = torch.zeros(1, 2, network.encoder.size)

    def note(weights: Tensor, site: Site) -> Tensor:
        unreached.pop((site.kind, site.layer), None)
        return weights

    with intervene(network.decoder, note):
        state = network.decoder.start(Encoded(states, states[..., 0] == 0, states[:, 0]))
        network.decoder(torch.tensor([[BOS]]), state)
    if unreached or not found:
        name = type([*unreached.values(), network.decoder][0]).__name__
        raise UserError(
            f"model.normaliser would not reach {name}. Choose an attention with weights, and in your own "
            "`attend` get them from self.normalise(scores, allowed)."
        )
