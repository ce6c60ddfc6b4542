"""The network: an encoder, a decoder with its attention, and an output layer."""

import torch
from torch import Tensor, nn

from seq2lab.data.tokenizer import BOS
from seq2lab.models.decoders import RecurrentDecoder
from seq2lab.models.encoders import RecurrentEncoder
from seq2lab.models.output import OutputLayer
from seq2lab.models.state import State
from seq2lab.models.transformer import TransformerDecoder, TransformerEncoder, TransformerState

Encoder = RecurrentEncoder | TransformerEncoder
Decoder = RecurrentDecoder | TransformerDecoder
DecoderState = State | TransformerState


class Seq2Seq(nn.Module):
    """A plain torch module, and a Stepper for the searches.

    A `source` [B,S] or `target` [B,T] ends each row with the end token, and is padded on the right.
    """

    def __init__(self, encoder: Encoder, decoder: Decoder, output: OutputLayer) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.output = output

    def forward(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor | None]:
        """Teacher forcing: the features [B,T,H] that predict `target`, and attention weights [B,T,S]."""
        features, weights, _ = self.decoder(shift_right(target), self.start(source))
        return features, weights

    def loss(
        self, source: Tensor, target: Tensor, smoothing: float = 0.0, sampling: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Sums over the real target tokens: the smoothed loss, and the negative log-probability."""
        state = self.start(source)
        inputs = shift_right(target)
        if sampling > 0:
            inputs = self.mix_in_samples(inputs, state, sampling)
        features, _, _ = self.decoder(inputs, state)
        return self.output.loss(features.flatten(0, 1), target.flatten(), smoothing)

    @torch.no_grad()
    def mix_in_samples(self, inputs: Tensor, state: DecoderState, share: float) -> Tensor:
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

    def start(self, source: Tensor) -> DecoderState:
        return self.decoder.start(self.encoder(source))

    def step(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        features, _, state = self.decoder(tokens[:, None], state)
        return self.output(features[:, 0]), state

    def select(self, state: DecoderState, rows: Tensor, sentences: Tensor | None = None) -> DecoderState:
        return state.select(rows, sentences)


def shift_right(target: Tensor) -> Tensor:
    """The decoder's inputs [B,T]: the start token, then all of `target` but its last column."""
    return torch.cat([torch.full_like(target[:, :1], BOS), target[:, :-1]], 1)
