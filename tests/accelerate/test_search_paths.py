"""The fast paths that only a search takes, against the plain code."""

import copy
import random

import pytest
import torch

from search_cases import assert_same
from seq2lab.accelerate import fast_beam, speed_up, weights_reused
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.candidates import best_candidates_by_kernel
from seq2lab.accelerate.cpu.multihead import MOST_QUERIES, FastMultiheadAttention
from seq2lab.models.build import build_network
from seq2lab.models.multihead import MultiheadAttention
from seq2lab.search.candidates import best_candidates
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from tiny import sentences

VOCAB = 70
TRANSFORMER = {"name": "transformer", "hidden_size": 16, "layers": 2, "heads": 2}
SPECS = {
    "multihead": {
        "encoder": TRANSFORMER,
        "attention": {"name": "multihead", "heads": 2},
        "decoder": TRANSFORMER,
    },
    "layer": {
        "encoder": TRANSFORMER,
        "attention": {"name": "multihead", "heads": 1},
        "decoder": TRANSFORMER | {"norm_first": True, "feed_forward_factor": 3, "dropout": 0.5},
    },
    "coverage": {
        "encoder": {"name": "bigru", "hidden_size": 16},
        "attention": {"name": "coverage", "hidden_size": 21},
        "decoder": {"name": "bahdanau", "hidden_size": 16},
    },
}


@pytest.fixture(autouse=True)
def needs_the_kernels():
    if not kernels.library():
        pytest.skip("needs the C kernels")


def both_models(name):
    torch.manual_seed(0)
    plain = build_network(
        SPECS[name] | {"embedding_size": 16, "output": {"name": "copy"}}, VOCAB, VOCAB
    ).eval()
    for weight in plain.parameters():
        weight.data.normal_(std=0.6)
    fast = copy.deepcopy(plain)
    assert {name, "copy", "topk"} <= set(speed_up(fast))
    return plain, fast


@pytest.mark.parametrize(
    "options", [{"n_best": 3}, {"search": "exact", "budget": 400}, {"search": "sample"}], ids=str
)
@pytest.mark.parametrize("name", SPECS)
@torch.inference_mode()
def test_every_search_finds_what_the_plain_code_does(name, options):
    plain, fast = both_models(name)
    given = sentences([3, 60, 0, 11], VOCAB), Scoring.create([5, 14, 3, 9], 1), Options(4, 1, **options), list
    with weights_reused():
        found = run_search(fast, *given, fast_beam(fast, [fast], cuda_graphs=False))
    for both in zip(found, run_search(plain, *given), strict=True):
        assert_same(*both)


@pytest.mark.parametrize("name", ["multihead", "coverage"])
def test_scheduled_sampling_and_autocast_still_work(name):
    """They start with a gradient and go on without, or change the type."""
    losses, batch = [], (sentences([3, 5], VOCAB), sentences([4, 2], VOCAB, seed=1))
    for model in both_models(name):
        torch.manual_seed(0)
        losses.append(model.loss(*batch, sampling=0.7).total)
    torch.testing.assert_close(*losses)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        assert model.loss(*batch).total.isfinite()


@pytest.mark.parametrize("seed", range(12))
@torch.no_grad()
def test_the_attention_kernel_follows_reordered_pasts_of_any_size(seed):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    heads = dice.randint(1, 5)
    size, rows = heads * dice.choice([8, 24, 32, 40, 64]), 3
    plain = MultiheadAttention(query_size=size, state_size=5, heads=heads).double()
    fast = FastMultiheadAttention(query_size=size, state_size=5, heads=heads)
    fast.load_state_dict(plain.state_dict())
    nothing = torch.empty(rows, 0, 5)
    exact, ours = plain.remember(nothing.double()), fast.remember(nothing)
    for _ in range(4):
        parents = torch.randint(rows, (rows := dice.randint(1, 7),))
        more = 4 * torch.randn(rows, dice.choice([1, 1, 7, 19]), 5)
        exact = exact.select(parents).extended(plain.remember(more.double()))
        ours = ours.select(parents).extended(fast.remember(more))
        query = 4 * torch.randn(rows, dice.choice([1, 5, MOST_QUERIES + 1]), size)
        allowed = (
            torch.rand(*dice.choice([(rows, 1, 1), query.shape[1:2], (rows, heads, 1)]), exact.length) < 0.6
        )
        allowed[..., -1] = True
        found, expected = fast.attend(query, ours, allowed), plain.attend(query.double(), exact, allowed)
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4, check_dtype=False)
        assert not found[1].masked_select(~allowed).any()


@pytest.mark.parametrize("change", ["none", "activation", "hook", "dropout"])
@torch.no_grad()
def test_a_decoder_layer_is_one_kernel_unless_its_parts_are_changed(change, monkeypatch):
    plain, _ = both_models("layer")
    for layer in plain.decoder.layers:
        if change == "activation":
            layer.network[1] = torch.nn.GELU()
        elif change == "hook":
            layer.attention.W_o.register_forward_hook(lambda module, given, output: -output)
        layer.around_self.dropout.train(change == "dropout")
    monkeypatch.setenv("SEQ2LAB_PLAIN", "dropout")  # whose masks are not torch's
    speed_up(fast := copy.deepcopy(plain))
    calls, call, found = [], kernels.call, []
    monkeypatch.setattr(kernels, "call", lambda name, *a, **k: calls.append(name) or call(name, *a, **k))
    for model in (plain, fast):
        torch.manual_seed(0)
        found.append(model.step(torch.tensor([4, 5]), model.start(sentences([3, 1])))[0])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
    assert calls.count("decoder_layer") == (2 if change == "none" else 0)


@torch.no_grad()
def test_a_step_copies_no_earlier_key():
    _, model = both_models("multihead")
    rows = torch.tensor([1, 0])
    _, first = model.step(torch.tensor([4, 5]), model.start(sentences([3, 1])))
    _, second = model.step(torch.tensor([4, 5]), model.select(first, rows, rows))
    for old, new in zip(
        first.decoder.pasts + first.decoder.sources,
        second.decoder.pasts + second.decoder.sources,
        strict=True,
    ):
        assert new.pieces[len(old.pieces) - 1] is old.pieces[-1]


@pytest.mark.parametrize("seed", range(20))
def test_the_top_k_kernel_equals_torchs(seed):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    width, vocab = dice.randint(1, 6), dice.choice([3, 31, 32, 33, 500])
    count = dice.randint(1, min(40, width * vocab))
    so_far, log_probs = torch.randn(4, width), torch.randn(4, width, vocab)
    log_probs[0] = log_probs[0].sort().values  # each is better than the one before
    log_probs[1, :, 2:] = so_far[2, 1:] = -torch.inf  # fewer candidates than slots
    log_probs[3, 0, 1] = torch.nan
    totals, *choices = best_candidates(so_far, log_probs, count)
    found, *ours = best_candidates_by_kernel(so_far, log_probs, count)
    torch.testing.assert_close(found, totals, atol=0, rtol=0, equal_nan=True)
    for own, expected, size in zip(ours, choices, (width, vocab), strict=True):
        assert torch.equal(own[totals != -torch.inf], expected[totals != -torch.inf])
        assert 0 <= own.min() <= own.max() < size
