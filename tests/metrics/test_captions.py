import numpy as np
import pytest

from seq2lab.data.pairs import examples
from seq2lab.errors import UserError
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.words import caption_words

CAPTIONS = [  # an output, and then its references
    (
        "A dog runs on the grass.",
        "A brown dog runs on the grass.",
        "The dog's ball is red!",
        "a dog , running",
    ),
    ("a man in a t-shirt rides a bike", "A man in a red T-shirt rides a bike.", "Someone isn't walking"),
    ("the the the the dog dog", "Two children play with the dog in the park."),
    ("", "A cat sleeps.", "A cat is asleep on a sofa."),
    ("Boats", "boats", "About 1,000 boats lie in a harbour at night while the town's lights shine on them"),
]
OUTPUTS = [row[0] for row in CAPTIONS]
# What pycocoevalcap 1.2 gives for these, after its PTBTokenizer. It is 100 MB and needs Java.
COCO_CIDER, COCO_BLEU = [2.841975, 3.363909, 0.471876, 0.0, 1.260041], 0.412659


def scorer(rows):
    return Scorer(["bleu", "cider"], examples(rows, grouped=False), None, "caption")


def test_the_scores_are_those_of_the_coco_evaluation():
    found = scorer(CAPTIONS).scores(OUTPUTS)
    assert found["cider"] == pytest.approx(100 * np.mean(COCO_CIDER), abs=1e-3)
    assert found["bleu"] == pytest.approx(100 * COCO_BLEU, abs=1e-3)
    assert found["signature"].startswith("nrefs:var|case:lc|eff:no|tok:caption|")


def test_a_picture_scored_alone_keeps_the_weights_of_its_set():
    ours = scorer(CAPTIONS)
    cider = ours.metrics["cider"]
    for output, references, theirs in zip(OUTPUTS, ours.references, COCO_CIDER, strict=True):
        (row,) = cider.statistics([output], [references])
        assert cider.example_score(row) == pytest.approx(100 * theirs, abs=1e-3)


def test_a_caption_that_a_picture_has_twice_counts_twice():
    rows = [
        ("a.png", "a red kite"),
        ("a.png", "a red kite"),
        ("a.png", "blue sky"),
        ("b.png", "two old boats"),
    ]
    ours = Scorer(["cider"], examples(rows, grouped=True))
    # The output equals two of three references, in the three orders that it is long enough for.
    assert ours.statistics("cider", ["a red kite"] * 4)[0, 0] == pytest.approx(10 * 2 / 3 * 3 / 4)


def test_cider_is_refused_for_one_picture():
    with pytest.raises(UserError, match="at least two pictures"):
        scorer(CAPTIONS[:1]).refuse_unsuitable("")
    scorer(CAPTIONS[:2]).refuse_unsuitable("")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["The dog’s ball isn't red.", "the dog 's ball is n't red ."], "the dog 's ball is n't red"),
        (['A "T-shirt" - (1,000), 3.5.'], "a t-shirt ( 1,000 ) 3.5"),
        (["Fish & chips, 20% off: $5 @ #cafe"], "fish & chips 20 % off $ 5 @ #cafe"),
        (["He cannot do 2 + 2 = 4 at 9 o'clock"], "he can not do 2 + 2 = 4 at 9 o'clock"),
        (["Ein Mädchen läuft!", "ein ma\u0308dchen läuft"], "ein mädchen läuft"),
        (["一只狗，在跑。"], "一 只 狗 在 跑"),
    ],
)
def test_a_captions_words(texts, expected):
    assert [caption_words(text) for text in texts] == [expected.split()] * len(texts)
