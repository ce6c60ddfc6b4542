"""Subword sampling in a run: new cuts in each epoch, yet all of them fixed by the seed and the step."""

import pytest

from interruptions import AWKWARD, outcome, output, posix_only, rows, signalled, started, train
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import PAD, TokenizerSettings
from seq2lab.sources.text import TextSource
from seq2lab.training.data import ParallelData
from seq2lab.training.schedule import Schedule

PAIRS = 26  # in steps of 12, so that an epoch's last step leaves some ranks without a pair


def data(kind, sampling, accumulation=1, ranks=1):
    corpus = prepare(
        Phrasebook(train_size=PAIRS, held_out_size=1), TokenizerSettings(kind, sampling=sampling)
    )
    shape = {
        "batch_size": 12 // (accumulation * ranks),
        "accumulate_grad_batches": accumulation,
        "devices": ranks,
    }
    settings = read_plan(compose([f"trainer.{key}={value}" for key, value in shape.items()])).trainer
    source = TextSource(corpus.source_tokenizer, 2.0)
    return ParallelData(
        corpus, source, settings, Schedule.create(settings, corpus.train_target.lengths), seed=1
    )


def whole(data, step):
    return next(data.batches(step, rank=0, ranks=1))


def pairs(*parts):
    sides = (zip(part.source, part.target, strict=True) for part in parts if part.target.any())
    return sorted([row[row != PAD].tolist() for row in pair] for both in sides for pair in both)


@pytest.mark.parametrize(("kind", "sampling"), [("bpe", 0.2), ("unigram", 0.3), ("bpe", 0.0)])
def test_ranks_and_accumulation_share_out_one_draw_and_count_its_tokens(kind, sampling):
    alone, shared = data(kind, sampling), data(kind, sampling, accumulation=2, ranks=3)
    for step in (4, 0, 2, 1):
        parts = [batch for rank in range(3) for batch in shared.batches(step, rank, 3)]
        assert pairs(*parts) == pairs(whole(alone, step))
        assert {part.step_tokens for part in parts} == {
            sum(int((part.target != PAD).sum()) for part in parts)
        }


def test_each_epoch_cuts_both_sides_of_the_same_text_anew():
    sampled, usual = data("bpe", 0.2), data("bpe", 0.0)
    tokenizers = usual.corpus.source_tokenizer, usual.corpus.target_tokenizer
    for side, tokenizer in enumerate(tokenizers):
        assert tokenizer.decode(whole(sampled, 0)[side].tolist()) == tokenizer.decode(
            whole(usual, 0)[side].tolist()
        )
        first, second = (
            pairs(*(whole(sampled, step) for step in range(start, start + 3))) for start in (0, 3)
        )
        assert sorted(pair[side] for pair in first) != sorted(pair[side] for pair in second)


@posix_only
@pytest.mark.slow
def test_a_run_that_samples_resumes_exactly_in_another_process(tmp_path):
    settings = [*AWKWARD, "tokenizer=bpe", "tokenizer.sampling=0.3"]
    unbroken = train(tmp_path / "unbroken", *settings)
    with signalled(5):
        train(tmp_path / "run", *settings)
    with started(["train", f"resume={tmp_path / 'run'}"]) as process:
        printed = output(process)
    assert process.returncode == 0, printed
    assert outcome(tmp_path / "run") == outcome(unbroken)


def test_training_samples_and_validation_does_not(tmp_path):
    still = ["tokenizer=bpe", "optimizer.lr=1e-12", "trainer.max_steps=1"]
    runs = [train(tmp_path / str(rate), *still, f"tokenizer.sampling={rate}") for rate in (0, 0.5)]
    training, validation = (
        [float(next(row[name] for row in rows(run) if row[name])) for run in runs]
        for name in ("train/loss", "val/loss")
    )
    assert training[0] != pytest.approx(training[1], rel=1e-3)
    assert validation[0] == pytest.approx(validation[1], rel=1e-6)
