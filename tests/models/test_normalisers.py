"""Normalisers equal the `entmax` package's, reach every attention, and are where weights are replaced."""

import entmax
import pytest
import torch
from torch import nn

import seq2lab
from interruptions import refusal, train
from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.core.registry import lookup
from seq2lab.data.tokenizer import PAD
from seq2lab.errors import UserError
from seq2lab.models.attention import GeneralAttention
from seq2lab.models.interventions import attentions, intervene, weights_by_head
from seq2lab.models.normalisers import FIRST_RANKED, Softmax
from seq2lab.search.forced import force
from tiny import network, sentences

SOURCE, TARGET = sentences([7, 2, 5]), sentences([3, 5, 1], seed=1)
TRANSFORMER = "transformer", "multihead", "transformer"
MODELS = [
    *(("bilstm", attention, "luong") for attention in ("dot", "concat", "coverage", "local")),
    ("bigru", "general", "hard"),
    TRANSFORMER,
]


def sharp(parts, **model):
    built = network(*parts, size=32, layers=2, model=model).requires_grad_(False)
    for weight in built.parameters():
        weight.normal_(std=0.5)
    return built


def stepwise(model):
    with weights_reused():
        return torch.tensor([token.log_prob for row in force(model, SOURCE, TARGET) for token in row])


@pytest.mark.parametrize("name", ["sparsemax", "entmax15"])
@pytest.mark.parametrize("width", [1, 2, 9, 40 * FIRST_RANKED])
@pytest.mark.parametrize("scale", [0, 0.02, 1, 300])
def test_weights_and_gradients_equal_the_authors(name, width, scale):
    torch.manual_seed(width)
    scores = (scale * torch.randn(4, 3, width, dtype=torch.float64) + 50).requires_grad_()
    allowed = (torch.rand(4, 3, width) < 0.7) | (torch.arange(width) == 0)
    ours = lookup("normaliser", name).cls()(scores.masked_fill(~allowed, -torch.inf))
    theirs = getattr(entmax, name)(scores.masked_fill(~allowed, -1e5), dim=-1)
    torch.testing.assert_close(ours, theirs)
    assert not ours[~allowed].any()
    direction = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(each, scores, direction) for each in (ours, theirs)))


@pytest.mark.parametrize("parts", MODELS, ids="-".join)
def test_every_attention_gets_exact_zeros_and_the_fast_paths_keep_them(parts, caplog):
    model, zeros = sharp(parts, normaliser="sparsemax"), {}

    def count(weights, site):
        found = ((weights == 0) & site.allowed).any()
        zeros[site[:2]] = zeros.get(site[:2]) or found
        return weights

    with intervene(model, count):
        plain = stepwise(model)
    assert len(zeros) == (5 if parts == TRANSFORMER else 1) and all(zeros.values())
    speed_up(model)
    torch.testing.assert_close(stepwise(model), plain, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(stepwise(sharp(parts)), plain, atol=1e-2) and not caplog.text


@pytest.mark.parametrize("parts", MODELS, ids="-".join)
def test_an_intervention_acts_under_the_fast_paths_and_only_meanwhile(parts):
    def uniform(weights, site):
        return site.allowed.expand_as(weights) / site.allowed.sum(-1, keepdim=True)

    model = sharp(parts)
    usual = stepwise(model)
    with intervene(model, uniform):
        changed = stepwise(model)
    speed_up(model)
    with intervene(model, uniform):
        torch.testing.assert_close(stepwise(model), changed, atol=1e-3, rtol=1e-3)
        weights = weights_by_head(model, SOURCE, TARGET)
    torch.testing.assert_close(stepwise(model), usual, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(changed, usual, atol=1e-2)
    if "hard" not in parts:  # whose weights are the posterior
        real = (SOURCE != PAD)[:, None, None, None]
        torch.testing.assert_close(weights, (real / real.sum(-1, keepdim=True)).expand_as(weights))


def test_an_edit_to_the_softmax_turns_the_fused_kernels_off(monkeypatch):
    model = sharp(TRANSFORMER)
    monkeypatch.setattr(Softmax, "forward", lambda self, scores: (2 * scores).softmax(-1))
    plain = stepwise(model)
    assert not {"sdpa", "multihead"} & {*speed_up(model)}
    torch.testing.assert_close(stepwise(model), plain, atol=1e-3, rtol=1e-3)


def test_a_users_normaliser_has_settings_and_weights_of_its_own_in_each_attention(own_registry, tmp_path):
    @seq2lab.register("normaliser", "tempered")
    class Tempered(nn.Module):
        def __init__(self, first: float = 1.0):
            super().__init__()
            self.sharpness = nn.Parameter(torch.tensor(first))

        def forward(self, scores):
            masked = scores.isneginf()
            return (
                (scores.masked_fill(masked, 0) * self.sharpness).masked_fill(masked, -torch.inf).softmax(-1)
            )

    seq2lab.check("normaliser", "tempered")
    both = "model/encoder=transformer", "model/decoder=transformer", "model.layers=1"
    run = train(tmp_path / "run", *both, "model.normaliser={name:tempered,first:3}")
    trained = seq2lab.Translator.load(run, "cpu").model.network
    learnt = {each.normaliser.sharpness.item() for *_, each in attentions(trained)}
    assert len(learnt - {3}) > 1 and [*learnt] == pytest.approx([3] * len(learnt), abs=0.2)


@pytest.mark.parametrize("attention", ["own", "none"])
def test_a_normaliser_that_would_change_nothing_is_refused(own_registry, tmp_path, attention):
    @seq2lab.register("attention", "own")
    class Own(GeneralAttention):
        def attend(self, query, memory, carry):
            scores = self.score(query, memory.keys).masked_fill(~memory.mask[:, None], -torch.inf)
            return scores.softmax(-1) @ memory.states, scores.softmax(-1), None

    chosen = f"model/attention={attention}", "model.normaliser=sparsemax"
    assert "self.normalise(scores, allowed)" in refusal(train, tmp_path / "run", *chosen)


def test_a_transformers_self_attention_can_be_swapped(own_registry):
    @seq2lab.register("attention", "near")
    class Near(seq2lab.MultiheadAttention):
        def __init__(self, first: int = 1, **multihead):
            super().__init__(**multihead)
            self.first = first

        def normalise(self, scores, allowed):
            return super().normalise(scores, allowed & (torch.arange(scores.shape[-1]) < self.first))

    model, widest = sharp(TRANSFORMER, self_attention={"name": "near", "first": 2}), {}

    def note(weights, site):
        widest[site.kind] = max(widest.get(site.kind, 0), int((weights > 0).sum(-1).max()))
        return weights

    with intervene(model, note):
        plain = stepwise(model)
    assert widest == {"encoder": 2, "decoder": 2, "cross": SOURCE.shape[1]}
    speed_up(model)
    torch.testing.assert_close(stepwise(model), plain, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("parts", "model", "message"),
    [
        ((), {"self_attention": "local"}, "Only a Transformer"),
        (TRANSFORMER, {"self_attention": "dot"}, "subclass of MultiheadAttention"),
        ((), {"normaliser": "sparsmax"}, "Did you mean"),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(parts, model, message):
    with pytest.raises(UserError, match=message):
        network(*parts, model=model)
