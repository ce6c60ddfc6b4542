"""Coverage attention for a search on a CPU, without making every hypothesis's keys [B,Q,S,Dk]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seq2lab import fast_paths
from seq2lab.accelerate.agreement import FastPath, is_stock, is_watched
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.additive import FastConcatAttention
from seq2lab.models.attention import Attention, Memory
from seq2lab.models.coverage import CoverageAttention


class FastCoverageAttention(CoverageAttention):
    """Coverage attention whose scores, without a gradient, come from a C kernel."""

    def attend(self, query: Tensor, memory: Memory, carry: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        # The kernel does the work of `concat` too, which has its fast class only if it is unedited.
        if torch.is_grad_enabled() or carry is None or not isinstance(self.concat, FastConcatAttention):
            return super().attend(query, memory, carry)
        if is_watched(self.concat) or not is_stock(self.concat.v, nn.Linear):
            return super().attend(query, memory, carry)
        projected, v = self.concat.W(query), self.concat.v.weight[0]
        shape = sentences, _, positions = *query.shape[:2], memory.mask.shape[1]
        inputs = projected, memory.keys, carry.reshape(shape), self.w, v
        fits = (
            memory.keys.shape == (sentences, positions, len(v))
            and projected.shape[2:] == self.w.shape == v.shape
            and (len(memory.mask), memory.mask.dtype) == (sentences, torch.bool)
        )
        if not (fits and kernels.can_handle(*inputs)):
            return super().attend(query, memory, carry)
        scores = projected.new_empty(shape)
        dense = [each.contiguous() for each in (*inputs, memory.mask)]
        kernels.call("coverage_scores", *dense, scores, *shape, len(v))
        weights = scores.softmax(-1)
        return weights @ memory.states, weights, carry + weights.flatten(0, 1)


@torch.no_grad()
def _probe(real: CoverageAttention, small: CoverageAttention, draw: Callable[..., Tensor]) -> list[Tensor]:
    attend = type(real.concat).attend
    if attend is not Attention.attend or not fast_paths.can_be_probed(attend, _NAMES):
        raise TypeError("concat's weights are not simply a softmax")
    small.concat = FastConcatAttention(query_size=6, state_size=7, hidden_size=9)
    small.w = nn.Parameter(torch.randn(9))
    mask = torch.arange(5) < torch.tensor([[5], [3]])
    memory = Memory(torch.randn(2, 5, 7), torch.randn(2, 5, 9), mask, torch.randn(2, 7))
    return list(small.attend(torch.randn(2, 3, 6), memory, 3 * torch.rand(6, 5)))


_NAMES = (
    *("Memory", "states", "keys", "mask", "summary", "concat", "score", "w"),
    *("shape", "unflatten", "view_as", "expand_as", "addcmul", "where", "inf"),
)
COVERAGE = FastPath("coverage", CoverageAttention, FastCoverageAttention, ("attend",), _NAMES, _probe)
