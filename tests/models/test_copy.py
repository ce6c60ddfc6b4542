"""The copy layer, the gate and the terms on the attention, against their equations."""

import itertools

import pytest
import torch

from search_cases import VOCAB, WORDS, alone
from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.models.attention_terms import AttentionTerms
from seq2lab.models.build import build_network
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from tiny import sentences

PARTS = [("general", "luong"), ("coverage", "bahdanau"), ("local", "luong"), ("multihead", "transformer")]
SOURCE, TARGET, LIMITS = sentences([4, 1, 2], VOCAB), sentences([2, 4, 3], VOCAB, seed=1), [5, 3, 4]


def copier(attention, decoder, seed=0, **settings):
    torch.manual_seed(seed)
    spec = {
        "encoder": {"name": "bilstm", "hidden_size": 8},
        "attention": {"name": attention} | ({"hidden_size": 8} if attention in ("local", "coverage") else {}),
        "decoder": {"name": decoder, "hidden_size": 8},
        "output": {"name": "copy"},
        "embedding_size": 8,
        "share_embeddings": True,
        "tie_embeddings": True,
    }
    model = build_network(spec | settings, VOCAB, VOCAB).eval()
    for weight in model.parameters():
        weight.data.normal_(std=0.6)
    return model


def forced(model, source, targets):
    target = torch.from_numpy(pad(targets))
    source = source.expand(len(targets), -1)
    own = model.output(*model(source, target), source).gather(-1, target[..., None])[..., 0]
    return (own * (target != PAD)).sum(1).tolist()


@pytest.mark.parametrize("parts", PARTS, ids="-".join)
@torch.no_grad()
def test_the_distribution_is_the_papers_and_sums_to_one(parts):
    model = copier(*parts)
    features, weights = model(SOURCE, TARGET)
    found = model.output(features, weights, SOURCE).exp()
    torch.testing.assert_close(found.sum(-1), torch.ones(TARGET.shape))
    nll = 0.0
    shares = model.output.copied_share(features, weights, SOURCE, TARGET)
    for row, step in itertools.product(*map(range, TARGET.shape)):
        g = torch.sigmoid(model.output.gate(features[row, step]))
        expected = g * model.output.vocabulary.project(features[row, step]).softmax(-1)
        token, generated = TARGET[row, step], expected.clone()
        for position, word in enumerate(SOURCE[row]):
            expected[word] += (1 - g[0]) * weights[row, step, position] / weights[row, step].sum()
        torch.testing.assert_close(found[row, step], expected)
        torch.testing.assert_close(shares[row, step], 1 - generated[token] / expected[token])
        nll -= float(expected[token].log()) * bool(token != PAD)
    loss = model.loss(SOURCE, TARGET)
    assert (loss.total.item(), loss.nll.item()) == pytest.approx((nll, nll), rel=1e-5)
    assert model.loss(SOURCE, TARGET, smoothing=0.2).total.item() != pytest.approx(nll)


@pytest.mark.parametrize("parts", PARTS, ids="-".join)
@torch.no_grad()
def test_a_beam_scores_as_forcing_does_and_exact_search_is_brute_force(parts):
    model, plain = copier(*parts), copier(*parts)
    speed_up(model)
    beams, bests = (
        run_search(model, SOURCE, Scoring.create(LIMITS, 1), options, str)
        for options in (Options(3, 1, n_best=3), Options(1, 1, search="exact"))
    )
    for row, limit in enumerate(LIMITS):
        source = alone(SOURCE, row)
        expected = forced(plain, source, [each.tokens for each in beams[row]])
        assert [each.log_prob for each in beams[row]] == pytest.approx(expected, abs=1e-4)
        every = [
            list(tokens) for length in range(limit) for tokens in itertools.product(WORDS, repeat=length)
        ]
        scores = [
            p / (len(tokens) + 1) for tokens, p in zip(every, forced(plain, source, every), strict=True)
        ]
        assert bests[row][0].tokens == every[scores.index(max(scores))]


def test_a_saturated_gate_gives_a_finite_loss_and_gradient():
    for bias in (-200, 200):
        model = copier("general", "luong")
        model.output.gate.bias.data.fill_(bias)
        model.output.vocabulary.project.bias.data[EOS] = 300
        model.loss(SOURCE, TARGET, smoothing=0.1).total.backward()
        assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_shared_embeddings_are_one_table_for_all_three():
    model, apart = copier("general", "luong"), copier("general", "luong", share_embeddings=False)
    tables = model.encoder.embedding, model.decoder.embedding, model.output.vocabulary.project
    assert len({id(each.weight) for each in tables}) == 1
    assert apart.encoder.embedding.weight is not apart.decoder.embedding.weight


@torch.no_grad()
def test_the_terms_are_the_papers_sums_over_real_positions():
    model = copier("coverage", "luong")
    model.add_module("added_terms", AttentionTerms(coverage=2.0, doubly_stochastic=3.0))
    coverage = uneven = 0.0
    for row in range(len(SOURCE)):
        [weights] = model(alone(SOURCE, row), alone(TARGET, row))[1]
        coverage += sum(float(weights[t].minimum(weights[:t].sum(0)).sum()) for t in range(len(weights)))
        uneven += sum((1 - float(column.sum())) ** 2 for column in weights.T)
    loss = model.loss(SOURCE, TARGET)
    found = {name: term.item() for name, term in loss.terms.items()}
    assert found == pytest.approx({"coverage": 2 * coverage, "doubly_stochastic": 3 * uneven}, rel=1e-5)
    assert loss.total.item() == pytest.approx(loss.nll.item() + sum(found.values()))


@torch.no_grad()
def test_the_gate_scales_the_context_and_leaves_the_weights():
    model = copier("general", "bahdanau", context_gate=True)
    gated, query = model.decoder.attention, torch.randn(3, 2, 8)
    memory = gated.remember(model.encoder(SOURCE))
    context, weights, _ = gated.attend(query, memory, None)
    torch.testing.assert_close(weights.sum(-1), torch.ones(3, 2))
    expected = torch.sigmoid(query @ gated.w.weight.T + gated.w.bias) * (weights @ memory.states)
    torch.testing.assert_close(context, expected)


@pytest.mark.parametrize("attention", ["dot", "general", "coverage", "local"])
def test_a_long_sources_gathered_gradient_is_the_plain_one(attention):
    source = sentences([60, 52, 7], VOCAB)
    plain, fast = copier(attention, "luong"), copier(attention, "luong")
    assert "memory" in speed_up(fast)
    assert type(fast.start(source).decoder.memory.states) is not torch.Tensor
    for model in (plain, fast):
        with weights_reused():
            model.loss(source, TARGET).total.backward()
    for ours, truth in zip(fast.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, truth.grad, atol=1e-4, rtol=1e-3)
