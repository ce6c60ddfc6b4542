import numpy as np
import pytest

from seq2lab.data.batching import BatchPlan, StepSize, batches_by_length, pad
from seq2lab.data.tokenizer import EOS, PAD


def plan(pairs, batch_size, seed=0):
    random = np.random.default_rng(pairs)
    source = random.integers(1, 30, pairs)
    return BatchPlan(source, source + random.integers(0, 5, pairs), StepSize(batch_size), seed)


def test_rows_are_ended_then_padded():
    assert pad([[7, 8], []]).tolist() == [[7, 8, EOS], [EOS, PAD, PAD]]


@pytest.mark.parametrize(("pairs", "batch_size"), [(1, 64), (65, 64), (1001, 1), (3000, 7)])
def test_each_epoch_holds_every_pair_once(pairs, batch_size):
    batches = plan(pairs, batch_size)
    steps = batches.steps_per_epoch
    for epoch in range(2):
        found = [batches.batch(step) for step in range(epoch * steps, (epoch + 1) * steps)]
        assert sorted(np.concatenate(found)) == list(range(pairs))
        assert all(1 <= len(batch) <= batch_size for batch in found)


def test_a_step_depends_only_on_the_seed_and_its_number():
    walked = plan(500, 10)
    in_order = [walked.batch(step).tolist() for step in range(120)]
    assert plan(500, 10).batch(117).tolist() == in_order[117]
    assert plan(500, 10, seed=1).batch(117).tolist() != in_order[117]
    assert in_order[:50] != in_order[50:100]


def test_batches_are_mostly_real_tokens():
    batches = plan(20_000, 64)
    for lengths in (batches.source_lengths, batches.target_lengths):
        rows = [lengths[batches.batch(step)] for step in range(batches.steps_per_epoch)]
        assert lengths.sum() > 0.95 * sum(len(row) * row.max() for row in rows)


@pytest.mark.parametrize("pool", [20, 500])
@pytest.mark.parametrize("seed", range(3))
def test_any_eight_steps_hold_both_short_and_long_sentences(seed, pool, monkeypatch):
    """In a random order, a tenth of these windows would lack the shortest quarter."""
    monkeypatch.setattr("seq2lab.data.batching.POOL_BATCHES", pool)
    batches = plan(6400, 16, seed)
    lengths = np.array([batches.target_lengths[batches.batch(step)].mean() for step in range(400)])
    windows = np.lib.stride_tricks.sliding_window_view(lengths, 8)
    short, long = np.quantile(lengths, [0.25, 0.75])
    assert (windows.min(1) <= short).all()
    assert (windows.max(1) >= long).all()


def test_mean_tokens_is_the_mean_over_an_epochs_steps():
    batches = plan(1001, 64)
    targets = [[[9] * length for length in batches.target_lengths[batches.batch(step)]] for step in range(16)]
    assert batches.mean_tokens == pytest.approx(np.mean([(pad(rows) != PAD).sum() for rows in targets]))


def test_search_batches_keep_both_limits_and_take_an_overlong_sentence_alone():
    lengths = [3, 500, 9, 9, 1, 9, 2, 2]
    assert batches_by_length(lengths, most_rows=3, most_tokens=20) == [[1], [2, 3], [5, 0], [6, 7, 4]]


@pytest.mark.parametrize("seed", range(5))
def test_batches_by_tokens_fit_on_each_device_and_every_epoch_has_each_pair_once(seed):
    random = np.random.default_rng(seed)
    source, target = random.integers(1, 400, 500), random.integers(1, 90, 500)
    tokens, shares = int(random.integers(91, 600)), int(random.integers(1, 4))
    batches = BatchPlan(source, target, StepSize(None, tokens, shares), seed)
    steps = range(batches.steps_per_epoch)
    epochs = [[batches.batch(epoch * len(steps) + step) for step in steps] for epoch in range(2)]
    for epoch in epochs:
        assert sorted(np.concatenate(epoch)) == list(range(500))
        parts = [target[batch[share::shares]] for batch in epoch for share in range(shares)]
        assert max(len(part) * (part.max(initial=0) + 1) for part in parts) <= tokens
    assert batches.mean_tokens > 0.6 * tokens * shares
    assert {frozenset(batch) for batch in epochs[0]} != {frozenset(batch) for batch in epochs[1]}
