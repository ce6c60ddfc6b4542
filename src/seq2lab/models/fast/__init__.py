"""Fast paths. Each is a subclass that computes what its plain parent does; tests hold it to that."""

from torch import nn

from seq2lab.models.attention import ConcatAttention
from seq2lab.models.cells import LSTMCell
from seq2lab.models.decoders import BahdanauDecoder, LuongDecoder, PlainDecoder
from seq2lab.models.encoders import RecurrentEncoder
from seq2lab.models.fast import kernels
from seq2lab.models.fast.additive import FastConcatAttention
from seq2lab.models.fast.dropout import FastDropout
from seq2lab.models.fast.encoder import FastRecurrentEncoder
from seq2lab.models.fast.linear import FastLinear
from seq2lab.models.fast.loss import FastOutputLayer
from seq2lab.models.fast.lstm import FastLSTMCell
from seq2lab.models.fast.reuse import weights_reused
from seq2lab.models.fast.table import FastBahdanauDecoder, FastLuongDecoder, FastPlainDecoder
from seq2lab.models.output import OutputLayer
from seq2lab.tricks import uses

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
    if uses("kernels"):
        kernels.library()  # compiling belongs to the start of a run, not to its first step
    for module in network.modules():
        if type(module) in FASTER:
            trick, fast = FASTER[type(module)]
            if uses(trick):
                module.__class__ = fast
