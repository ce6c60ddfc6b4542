"""A search's step through a Transformer's decoder layer as one call of a C kernel, in place of forty."""

from array import array
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import Draw, FastPath, is_watched
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.multihead import FastMultiheadAttention, Pieces, suits_the_kernel
from seq2lab.accelerate.cpu.products import Factor, precision_of
from seq2lab.accelerate.linear import FastLinear
from seq2lab.accelerate.reuse import reused
from seq2lab.core import fast_paths
from seq2lab.models.multihead import MultiheadAttention
from seq2lab.models.transformer_layers import DecoderLayer, Residual


class FastDecoderLayer(DecoderLayer):
    """A decoder layer that reads one token, without a gradient or dropout, in one kernel."""

    def forward(
        self, x: Tensor, past: Any, causal: Tensor, source: Any, mask: Tensor
    ) -> tuple[Tensor, Tensor, Any]:
        rows, count, size = x.shape
        queries, allowed = x.reshape(len(mask), -1, size), mask[:, None, None]
        # Only an attention that has its own fast path gives `Pieces`, so both are known to be unedited.
        if count != 1 or type(past) is not type(source) or not suits_the_kernel(queries, source, allowed):
            return super().forward(x, past, causal, source, mask)
        weights = reused(self, lambda: _Weights(self) if _serves(self) else None)
        is_plain = self.attention.is_plain and self.self_attention.is_plain
        if weights is None or not is_plain or is_watched(*weights.skipped):
            return super().forward(x, past, causal, source, mask)
        keys, values = x.new_empty(x.shape), x.new_empty(x.shape)
        longer = past.extended(Pieces.of(keys, values, past.heads))
        drops = any(each.training for each in weights.dropouts)
        if drops or weights.size != size or not suits_the_kernel(x, longer, causal):
            return super().forward(x, past, causal, source, mask)
        x, count = x.clone(memory_format=torch.contiguous_format), queries.shape[1]
        attention = x.new_empty(len(mask), source.heads, count, source.length)
        scratch = x.new_empty(rows, 3 * size + weights.inner_size)
        kernels.call(
            "decoder_layer", weights.table, longer.described(causal, 1), source.described(allowed, count),
            x, keys, values, attention, scratch, rows, size, weights.norm_first, weights.epsilon,
            precision=weights.precision,
        )  # fmt: skip
        return x, attention, longer


class _Weights:
    """A layer's weights, laid out for the kernel. `table` is its `Layer`."""

    def __init__(self, layer: DecoderLayer) -> None:
        self.precision = precision_of(layer.attention.W_o)
        self.factors = [Factor(each.weight, _bias(each), self.precision) for each in _linears(layer)]
        self.skipped = [each for each in layer.modules() if each is not layer]
        paths = _residuals(layer)
        self.dropouts = [path.dropout for path in paths]
        self.gains = [each.contiguous() for path in paths for each in (path.norm.weight, path.norm.bias)]
        self.norm_first, self.epsilon = layer.around_self.norm_first, float(layer.around_self.norm.eps)
        self.inner_size, self.table = self.factors[-1].depth, array("q")
        self.size = 0  # which no input has, if the kernel cannot take these weights
        for each in self.factors:
            if each.panels is None or each.bias is None or not kernels.can_handle(*self.gains):
                return
            self.table.extend([each.panels.data_ptr(), each.bias.data_ptr(), each.depth, each.columns])
        self.table.extend(each.data_ptr() for each in self.gains)
        self.size = self.factors[-1].columns


def _bias(linear: nn.Linear) -> Tensor:
    return linear.weight.new_zeros(linear.out_features) if linear.bias is None else linear.bias


def _linears(layer: DecoderLayer) -> list[Any]:
    own, other = layer.self_attention, layer.attention
    return [own.W_q, own.W_k, own.W_v, own.W_o, other.W_q, other.W_o, layer.network[0], layer.network[2]]


def _residuals(layer: DecoderLayer) -> list[Residual]:
    return [layer.around_self, layer.around_attention, layer.around_network]


def _serves(layer: DecoderLayer) -> bool:
    """Whether it has the parts that the kernel has, with their usual sizes."""
    try:
        size, inner_size = _linears(layer)[-1].weight.shape
        first = layer.around_self
        shapes = [(size, size)] * 6 + [(inner_size, size), (size, inner_size)]
        return (
            all(type(each) in (nn.Linear, FastLinear) for each in _linears(layer))
            and [each.weight.shape for each in _linears(layer)] == shapes
            and (type(layer.network), len(layer.network), type(layer.network[1]))
            == (nn.Sequential, 3, nn.ReLU)
            and all(
                size % (8 * each.heads) == 0 and each.is_plain
                for each in (layer.self_attention, layer.attention)
            )
            and all(
                (type(path), type(path.norm), path.norm_first) == (Residual, nn.LayerNorm, first.norm_first)
                and (path.norm.eps, path.norm.weight.shape, path.norm.bias.shape)
                == (first.norm.eps, (size,), (size,))
                and isinstance(path.dropout, nn.Dropout)
                for path in _residuals(layer)
            )
        )
    except (AttributeError, IndexError, TypeError, ValueError):  # a part is missing, or of another kind
        return False


@torch.no_grad()
def _probe(real: DecoderLayer, small: DecoderLayer, draw: Draw) -> list[Tensor]:
    """A few steps of a search."""
    if not all(fast_paths.can_be_probed(each, _NAMES) for each in (Residual.enter, Residual.forward)):
        raise TypeError("the path around a sublayer may act only sometimes")
    attention, own = (MultiheadAttention(query_size=16, state_size=size, heads=2) for size in (6, 16))
    DecoderLayer.__init__(small, attention, own, 16, 24, 0.5, real.around_self.norm_first)
    for weight in small.eval().parameters():
        weight.normal_(std=0.3)
    if isinstance(small, FastDecoderLayer):
        small.attention.__class__ = small.self_attention.__class__ = FastMultiheadAttention
    past = small.self_attention.remember(torch.randn(4, 5, 16))
    source = attention.remember(torch.randn(2, 7, 6))
    mask, outputs = torch.arange(7) < torch.tensor([[7], [4]]), []
    for length in (6, 7):
        *found, past = small(torch.randn(4, 1, 16), past, torch.arange(length)[None] != 2, source, mask)
        outputs += found
    return outputs


_NAMES = (
    *("attend_to_self", "self_attention", "attention", "remember", "extended", "feed_forward", "network"),
    *("around_self", "around_attention", "around_network", "enter", "norm", "norm_first", "dropout"),
    *("len", "shape"),
)
_EQUATIONS = "forward", "attend_to_self", "feed_forward"
DECODER_LAYER = FastPath("layer", DecoderLayer, FastDecoderLayer, _EQUATIONS, _NAMES, _probe, _serves)
