"""What every combination of encoder, attention, decoder and cell must do.

The attentions are the built-in ones and those of installed packages, with their YAML settings.
The full product would be slow, so the combinations are few, but any two choices meet in one of them.
"""

import functools
import itertools

import pytest
import torch

from seq2lab.api.contract import VOCAB, check, check_network
from seq2lab.config.files import compose
from seq2lab.core.registry import names
from seq2lab.models.build import build_network
from seq2lab.models.cells import CELLS
from seq2lab.models.picture_encoders import PretrainedEncoder
from seq2lab.runs.relevant import SHORTHANDS

OF_PICTURES = ("cnn", "pretrained")
ENCODERS, DECODERS = [name for name in names("encoder") if name not in OF_PICTURES], names("decoder")
DECODERS.remove("hard")  # it takes only some attentions; see test_hard.py
# The decoders that take one attention only.
PARTNERS = {"plain": "none", "transformer": "multihead"}


def combinations():
    """Each attention with each encoder, while the decoders and cells take turns from a moving start."""
    free = [(decoder, cell) for decoder in DECODERS if decoder not in PARTNERS for cell in CELLS]
    for start, attention in enumerate(names("attention")):
        if attention != "multihead":
            for turn, encoder in enumerate(ENCODERS, start):
                yield encoder, attention, *free[turn % len(free)]
    yield from ((encoder, "none", "plain", cell) for encoder, cell in zip(ENCODERS, itertools.cycle(CELLS)))
    yield from ((encoder, "multihead", "transformer") for encoder in ENCODERS)


COMBINATIONS = list(combinations())


@functools.cache
def composed(*overrides):
    return compose(["model.hidden_size=16", "model.dropout=0", *overrides])["model"]


@pytest.fixture(params=COMBINATIONS, ids="-".join)
def network(request):
    encoder, attention, decoder, *cell = request.param
    index = COMBINATIONS.index(request.param)
    recurrence = {"cell": cell[0]} if cell else {}
    depth = {"layers": 1 + index % 2}
    spec = {name: value for name, value in composed().items() if name not in SHORTHANDS} | {
        "encoder": composed(f"model/encoder={encoder}")["encoder"] | depth,
        "attention": composed(f"model/attention={attention}")["attention"],
        "decoder": composed(f"model/decoder={decoder}")["decoder"] | depth | recurrence,
        "reverse_source": index % 3 == 0,
    }
    torch.manual_seed(index)
    return build_network(spec, VOCAB, VOCAB).eval()


def test_any_two_choices_that_go_together_meet():
    def pairs(rows):
        return {pair for row in rows for pair in itertools.combinations(enumerate(row), 2)}

    every = [
        (encoder, attention, decoder, cell)[: 3 if decoder == "transformer" else 4]
        for encoder, attention, decoder, cell in itertools.product(
            ENCODERS, names("attention"), DECODERS, CELLS
        )
        if attention == PARTNERS.get(decoder, attention)
        and (attention != "multihead" or decoder == "transformer")
    ]
    assert pairs(COMBINATIONS) == pairs(every)


def test_it_keeps_the_contract(network):
    check_network(network)


@pytest.mark.parametrize(
    ("kind", "name", "settings"),
    [*(("encoder", name, {"picture_size": 16, "grid": 2}) for name in OF_PICTURES), ("output", "copy", {})],
)
def test_the_parts_of_the_other_tasks_keep_it_too(kind, name, settings):
    check(kind, name, **settings)


@pytest.mark.parametrize("add_whole", [False, True])
def test_a_pictures_own_vector_reaches_the_cells_only_if_it_is_added(add_whole):
    torch.manual_seed(0)
    encoder = PretrainedEncoder(feature_size=6, hidden_size=4, grid=2, add_whole=add_whole)
    features = torch.randn(3, 5, 6)
    before, after = encoder(features), encoder(torch.cat([-features[:, :1], features[:, 1:]], 1))
    assert torch.allclose(before.states, after.states) != add_whole
    assert not torch.allclose(before.summary, after.summary)
