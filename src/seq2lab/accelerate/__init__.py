"""Fast paths. Each is a subclass that computes what its plain parent does; tests hold it to that."""

from torch import nn

from seq2lab import fast_paths
from seq2lab.accelerate import kernels
from seq2lab.accelerate.additive import FastConcatAttention
from seq2lab.accelerate.dropout import FastDropout
from seq2lab.accelerate.encoder import FastRecurrentEncoder
from seq2lab.accelerate.linear import FastLinear
from seq2lab.accelerate.loss import FastOutputLayer
from seq2lab.accelerate.lstm import FastLSTMCell
from seq2lab.accelerate.reuse import weights_reused
from seq2lab.accelerate.table import FastBahdanauDecoder, FastLuongDecoder, FastPlainDecoder
from seq2lab.models.attention import ConcatAttention
from seq2lab.models.cells import LSTMCell
from seq2lab.models.decoders import BahdanauDecoder, LuongDecoder, PlainDecoder
from seq2lab.models.encoders import RecurrentEncoder
from seq2lab.models.output import OutputLayer

__all__ = ["speed_up", "weights_reused"]

FASTER: dict[type[nn.Module], tuple[str, type[nn.Module]]] = {
    nn.Linear: ("linear", FastLinear),
    nn.Dropout: ("dropout", FastDropout),
    RecurrentEncoder: ("encoder", FastRecurrentEncoder),
    LSTMCell: ("lstm", FastLSTMCell),
    ConcatAttention: ("additive", FastConcatAttention),
    OutputLayer: ("loss", FastOutputLayer),
    PlainDecoder: ("table", FastPlainDecoder),
    BahdanauDecoder: ("table", FastBahdanauDecoder),
    LuongDecoder: ("table", FastLuongDecoder),
}


def speed_up(network: nn.Module) -> None:
    """Give each plain module its fast class, also inside a user's own attention. Weights are untouched."""
    if fast_paths.enabled("kernels"):
        kernels.library()  # compiling belongs to the start of a run, not to its first step
    for module in network.modules():
        if type(module) in FASTER:
            trick, fast = FASTER[type(module)]
            if fast_paths.enabled(trick):
                module.__class__ = fast
