"""Hard attention against the sum over every alignment, one by one."""

import itertools

import pytest
import torch

import seq2lab
from interruptions import AWKWARD, crashed, outcome, resume, train
from search_cases import VOCAB, alone, assert_same, list_all, log_probs_of
from seq2lab.config.files import compose
from seq2lab.errors import UserError
from seq2lab.models.seq2seq import shift_right
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from tiny import network, sentences

SOURCE, TARGET = sentences([3, 1, 2], VOCAB), sentences([2, 3, 0], VOCAB, seed=1)


def random_network(monotonic, seed=0):
    model = network("bilstm", "general", "hard", vocab=VOCAB, seed=seed, monotonic=monotonic)
    for weight in model.parameters():
        weight.detach().normal_(std=0.8)
    return model


def by_alignment(model, source, target):
    """p(y, a) for each alignment a of one pair, from the paper's equations and torch's own LSTM cell."""
    decoder, (states,), (summary,) = model.decoder, *model.encoder(source)[::2]
    cell = decoder.cells.lowest
    weights = torch.cat([cell.input.weight, cell.context.weight], 1), cell.recurrent.weight
    state = torch.tanh(decoder.bridge(summary))[None], torch.zeros(1, len(summary))
    scores, emitted = [], []
    for previous, token in zip(shift_right(target)[0], target[0], strict=True):
        inputs = torch.cat([decoder.embedding(previous), summary])[None]
        state = torch.lstm_cell(inputs, state, *weights, cell.input.bias, 0 * cell.input.bias)
        scores.append(decoder.attention.W(states) @ state[0][0])
        features = torch.tanh(decoder.W(state[0]) + decoder.U(states))
        emitted.append(decoder.emit.project(features).softmax(-1)[:, token])
    found = {}
    for alignment in itertools.product(range(len(states)), repeat=len(scores)):
        first = [0, *alignment] if decoder.monotonic else [0] * len(alignment)
        if all(i <= j for i, j in zip(first, alignment, strict=False)):
            steps = zip(scores, emitted, first, alignment, strict=False)
            found[alignment] = torch.stack([z[i:].softmax(0)[j - i] * p[j] for z, p, i, j in steps]).prod()
    return found


@pytest.mark.parametrize("monotonic", [True, False])
def test_the_likelihood_its_gradient_and_the_map_are_sums_over_all_alignments(monotonic):
    model, total = random_network(monotonic), 0
    loss, (_, weights) = model.loss(SOURCE, TARGET).total, model(SOURCE, TARGET)
    for row in range(len(SOURCE)):
        joint = by_alignment(model, alone(SOURCE, row), target := alone(TARGET, row))
        likelihood, posterior = sum(joint.values()), torch.zeros(target.shape[1], SOURCE.shape[1])
        for alignment, each in joint.items():
            posterior[range(len(alignment)), alignment] += (each / likelihood).detach()
        torch.testing.assert_close(weights[row, : len(posterior)], posterior)
        total = total - likelihood.log()
    torch.testing.assert_close(loss, total)
    gradients = (torch.autograd.grad(each, [*model.parameters()]) for each in (loss, total))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("monotonic", [True, False])
@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_exact_search_equals_brute_force_and_the_others_report_the_likelihood(monotonic, seed):
    model, limits = random_network(monotonic, seed), [5, 3, 4]
    for search in ("exact", "beam", "sample"):
        options = Options(2, 1, search=search, n_best=1 if search == "exact" else 2)
        for row, found in enumerate(run_search(model, SOURCE, Scoring.create(limits, 1), options, str)):
            [source] = alone(SOURCE, row)
            expected = log_probs_of(model, source, [each.tokens for each in found])
            assert [each.log_prob for each in found] == pytest.approx(expected, abs=1e-4)
            if search == "exact":
                assert_same(found, list_all(model, source, limits[row], 1)[:1])


def test_it_keeps_the_contract():
    seq2lab.check("decoder", "hard")


@pytest.mark.parametrize("normaliser", ["softmax", "sparsemax"])
def test_a_long_and_unlikely_target_has_a_finite_loss_and_gradient(normaliser):
    model = network("bilstm", "general", "hard", model={"normaliser": normaliser})
    for weight in model.parameters():
        weight.detach().normal_(std=6)
    source, target = sentences([30, 4]), sentences([5, 60], seed=1)
    model.loss(source, target, smoothing=0.1).total.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    torch.testing.assert_close(model(source, target)[1].sum(-1), torch.ones(target.shape))


@pytest.mark.parametrize(
    ("attention", "model", "message"),
    [
        ("coverage", {}, "cannot use the attention"),
        ("none", {}, "cannot use the attention"),
        ("dot", {"context_gate": True}, "no context to gate"),
        ("dot", {"output": {"name": "copy"}}, "neither copied nor sparse"),
        ("dot", {"output": {"name": "entmax15"}}, "neither copied nor sparse"),
    ],
)
def test_what_it_cannot_sum_over_is_refused(attention, model, message):
    with pytest.raises(UserError, match=message):
        network("bilstm", attention, "hard", model=model)


@pytest.mark.parametrize(
    "chosen", [["model/decoder=hard"], ["model/output=entmax15", "model.normaliser=sparsemax"]]
)
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, chosen):
    with crashed(7):
        train(tmp_path / "killed", *AWKWARD, *chosen)
    assert outcome(resume(tmp_path / "killed")) == outcome(train(tmp_path / "whole", *AWKWARD, *chosen))


def test_any_run_on_symbols_can_do_without_bytes():
    assert (
        compose(["task=transduction", "tokenizer.bytes=false"], resolve=False)["tokenizer"]["bytes"] is False
    )
