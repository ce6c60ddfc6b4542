import random

import numpy as np
import pytest
from sacrebleu.metrics import BLEU

from seq2lab.metrics.bleu_counts import BleuCounter, bleu_of_sums, bootstrap
from seq2lab.metrics.corpus_scores import Metrics


def texts(seed, count=300):
    """Short and repetitive, so that there are empty lines, orders without a match, and clipped counts."""
    dice = random.Random(seed)
    words = ["a", "b,", "c.", "猫", "e"]
    return [" ".join(dice.choices(words, k=dice.randrange(7))) for _ in range(count)]


@pytest.mark.parametrize("tokenizer", ["13a", "zh", "char"])
def test_counts_give_sacrebleus_scores(tokenizer):
    hypotheses, references = texts(1), texts(2)
    counts = BleuCounter(Metrics(None, tokenizer), references).counts(hypotheses)
    for effective in (False, True):
        theirs = BLEU(tokenize=tokenizer, effective_order=effective)
        expected = [
            theirs.corpus_score([h], [[r]]).score for h, r in zip(hypotheses, references, strict=True)
        ]
        assert bleu_of_sums(counts, effective) == pytest.approx(expected)


def test_the_bootstrap_has_sacrebleus_width_and_draws_alike_for_all_runs():
    hypotheses, references = texts(1), texts(2)
    counts = BleuCounter(Metrics("en"), references).counts(hypotheses)
    scores = bootstrap(np.stack([counts, counts]), 1050)
    assert scores.shape == (1050, 2)
    assert (scores[:, 0] == scores[:, 1]).all()
    theirs = BLEU().corpus_score(hypotheses, [references], n_bootstrap=1000)
    assert 1.96 * scores[:, 0].std() == pytest.approx(theirs._ci, rel=0.15)
