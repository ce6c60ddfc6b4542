"""The network: an encoder, a decoder with its attention, and an output layer."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seq2lab.data.extras import Extras, SideData
from seq2lab.data.tokenizer import BOS, PAD
from seq2lab.errors import UserError
from seq2lab.models.decoders import Decoder
from seq2lab.models.encoders import Encoded, Encoder
from seq2lab.models.interventions import Record, recording
from seq2lab.models.output import OutputLayer


class NotInTraining(Exception):
    """A loss term has asked for what only a training batch has, and so is left out."""


@dataclass(frozen=True)
class ForwardPass:
    """What the network computed for a batch. Any module with a method `loss_terms` is given it.

    That method returns a dict from names to tensors [B,T] or [B]: a term's value for each target token or
    for each sentence. The network leaves out the target's padding, and adds the rest to the loss.
    """

    source: Tensor  # [B,S]
    encoded: Encoded  # its mask is true at the source's real tokens
    target: Tensor  # [B,T]
    target_mask: Tensor  # [B,T] true at real tokens
    features: Tensor  # [B,T,H]
    weights: Tensor | None  # [B,T,S] of the attention
    record: Record | None = None
    side: SideData | None = None

    @cached_property
    def by_head(self) -> Tensor | None:
        """[B,layers,heads,T,S]. Fused kernels keep no weights, so the term's class must set `reads_heads`."""
        if self.record is None:
            raise UserError("A loss term reads batch.by_head. Add reads_heads = True to its class.")
        return None if self.weights is None else self.record.by_head(self.weights)

    @property
    def extras(self) -> Extras:
        """For each name in data.extras, a list of B texts."""
        return Extras(self._side())

    @cached_property
    def source_words(self) -> Tensor:
        """[B,S], each token's word as links count them, from 0. Padding has -1."""
        return self.source.new_tensor(self._side().words(0, self.source.tolist()))

    @cached_property
    def target_words(self) -> Tensor:
        """[B,T], likewise."""
        return self.target.new_tensor(self._side().words(1, self.target.tolist()))

    def _side(self) -> SideData:
        if self.side is None:
            raise NotInTraining
        return self.side


class Loss(NamedTuple):
    """Sums over a batch. Only `total` has a gradient."""

    total: Tensor  # the label-smoothed loss plus the terms
    nll: Tensor  # the negative log-likelihood of the real target tokens
    terms: dict[str, Tensor]  # what the parts have added, by name


class SearchState(NamedTuple):
    """The decoder's state for N hypotheses, and the B sources, which the output layer may read."""

    source: Tensor
    decoder: Any


class Seq2Seq(nn.Module):
    """A plain torch module, and a Stepper for the searches.

    A `source` [B,S] or `target` [B,T] ends each row with the end token, and is padded on the right.
    """

    def __init__(self, encoder: Encoder, decoder: Decoder, output: OutputLayer) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.output = output

    def forward(
        self, source: Tensor, target: Tensor, prepared: tuple[Tensor, Any] | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Teacher forcing: the features [B,T,H] that predict `target`, and attention weights [B,T,S].

        `loss` has `prepared` the decoder's inputs and first state, and calls this so that hooks fire.
        """
        inputs, state = prepared or (shift_right(target), self.start(source).decoder)
        features, weights, _ = self.decoder(inputs, state)
        return features, weights

    def loss(
        self,
        source: Tensor,
        target: Tensor,
        smoothing: float = 0.0,
        sampling: Tensor | float = 0.0,
        consistency: float = 0.0,
        side: SideData | None = None,
    ) -> Loss:
        """With a `consistency` factor, the batch passes twice, and the loss is the mean of both passes."""
        if consistency:
            side = side and side.select(torch.arange(len(source)).repeat(2))
            source, target = torch.cat([source, source]), torch.cat([target, target])
        encoded = self.encoder(source)
        state = self.decoder.start(encoded)
        inputs = shift_right(target)
        if isinstance(sampling, Tensor) or sampling > 0:
            inputs = self.mix_in_samples(inputs, SearchState(source, state), sampling)
        with_terms = [type(module) for module in self.modules() if hasattr(type(module), "loss_terms")]
        reads_heads = any(getattr(kind, "reads_heads", False) for kind in with_terms)
        with recording(self) if reads_heads else nullcontext() as record:
            features, weights = self(source, target, prepared=(inputs, state))
        terms = self.terms(source, encoded, target, features, weights, record, side) if with_terms else {}
        logged = {name: term.detach() for name, term in terms.items()}
        if not consistency:
            total, nll = self.output.loss(features, weights, source, target, smoothing)
            return Loss(sum(terms.values(), total), nll, logged)
        total, nll, term = self.output.paired_loss(features, weights, source, target, smoothing, consistency)
        logged["consistency"] = logged.get("consistency", 0) + term
        return Loss(
            sum(terms.values(), total) / 2, nll / 2, {name: each / 2 for name, each in logged.items()}
        )

    def terms(self, source: Tensor, encoded: Encoded, target: Tensor, *rest: Any) -> dict[str, Tensor]:
        """The sum of each named term. Terms of one name, as from several layers, add up.

        The `rest` are the fields of `ForwardPass` from `features` on.
        """
        modules: list[Any] = [module for module in self.modules() if hasattr(type(module), "loss_terms")]
        real, mask = target != PAD, target != PAD
        mask[:, 0] = True  # in a row that only fills a batch too, so that a term may divide by lengths
        batch = ForwardPass(source, encoded, target, mask, *rest)
        sums: dict[str, Tensor] = {}
        for module in modules:
            found = {}
            with suppress(NotInTraining):
                found = module.loss_terms(batch)
            for name, values in found.items():
                if getattr(values, "shape", None) not in (target.shape, target.shape[:1]):
                    raise UserError(
                        f"The loss term {name!r} of {type(module).__name__} must be a tensor [B,T] or [B]: a "
                        "value for each target token or for each sentence. Do not sum or average over them."
                    )
                counted = torch.where(real if values.dim() == 2 else real[:, 0], values, 0)
                sums[name] = sums.get(name, 0) + counted.float().sum()
        return sums

    @torch.no_grad()
    def mix_in_samples(self, inputs: Tensor, state: SearchState, share: Tensor | float) -> Tensor:
        """Scheduled sampling (Bengio et al. 2015): swap each of `inputs` [B,T] for the model's own draw
        with probability `share`. No gradient flows through a draw, so they are all made beforehand."""
        mixed = [inputs[:, 0]]
        for truth in inputs.unbind(1)[1:]:
            log_probs, state = self.step(mixed[-1], state)
            # The Gumbel-max trick draws from the distribution without waiting for a GPU.
            drawn = (log_probs - torch.empty_like(log_probs).exponential_().log()).argmax(-1)
            mixed.append(torch.where(torch.rand(truth.shape, device=truth.device) < share, drawn, truth))
        # Autocast would otherwise reuse the weights it cast here, which carry no gradient.
        torch.clear_autocast_cache()
        return torch.stack(mixed, 1)

    def start(self, source: Tensor) -> SearchState:
        return SearchState(source, self.decoder.start(self.encoder(source)))

    def step(self, tokens: Tensor, state: SearchState) -> tuple[Tensor, SearchState]:
        features, weights, after = self.decoder(tokens[:, None], state.decoder)
        by_sentence = len(state.source), len(tokens) // len(state.source), -1  # from [N,1,·] to [B,Q,·]
        weights = None if weights is None else weights.reshape(by_sentence)
        log_probs = self.output(features.reshape(by_sentence), weights, state.source)
        return log_probs.flatten(0, 1), SearchState(state.source, after)

    def select(self, state: SearchState, rows: Tensor, sentences: Tensor | None = None) -> SearchState:
        source = state.source if sentences is None else state.source.index_select(0, sentences)
        return SearchState(source, state.decoder.select(rows, sentences))


def shift_right(target: Tensor) -> Tensor:
    """The decoder's inputs [B,T]: the start token, then all of `target` but its last column."""
    return torch.cat([torch.full_like(target[:, :1], BOS), target[:, :-1]], 1)
