import random
import unicodedata

import pytest
from rouge_score.rouge_scorer import RougeScorer

from seq2lab.data.pairs import examples
from seq2lab.metrics.extracts import extract_figures, extract_lines, first_sentences, lead_count, new_ngrams
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.words import sentences

THEIR_NAMES = {"rouge1": "rouge1", "rouge2": "rouge2", "rougeL": "rougeLsum"}
RULES = "|norm:nfc|blank:skip|repeats:keep|marks:split"
WORDS = "the of and dogs dog running runs ponies pony agreed generously it's well-known 1,000 skies"


def scores(output, *references, language=None):
    return Scorer(list(THEIR_NAMES), examples([("", *references)], False), language).scores([output])


@pytest.mark.parametrize("language", ["en-GB", "", None, "summary"])
@pytest.mark.parametrize("write", ["{} .".format, lambda text: f"Then {text}!"], ids=["tokenised", "raw"])
def test_summaries_on_one_line_get_rouge_scores_figures_for_a_sentence_a_line(language, write):
    dice = random.Random(0)

    def summary(fewest):
        lengths = [dice.randint(1, 8) for _ in range(dice.randint(fewest, 4))]
        return "\n".join(write(" ".join(dice.choices(WORDS.split(), k=k))) for k in lengths)

    outputs = [summary(0) for _ in range(25)]
    references = [[summary(1) for _ in range(dice.randint(1, 3))] for _ in outputs]
    rows = [("", *(text.replace("\n", " ") for text in each)) for each in references]
    ours = Scorer(list(THEIR_NAMES), examples(rows, False), language)
    found = ours.scores([text.replace("\n", " ") for text in outputs])
    theirs = [*map(RougeScorer(THEIR_NAMES.values(), use_stemmer=True).score_multi, references, outputs)]
    for name, their_name in THEIR_NAMES.items():
        assert found[name] == pytest.approx(100 * sum(each[their_name].fmeasure for each in theirs) / 25)
    assert (
        found["rougeL_signature"]
        == "nrefs:var|type:rougeLsum|measure:f1|case:lc|tok:words|stem:porter" + RULES
    )


@pytest.mark.parametrize(
    ("output", "reference", "unigrams", "bigrams"),
    [
        ("今天天气很好。", "今天天气不错", 4 / 6, 3 / 5),
        ("東京でiPhoneを買う", "大阪でｉＰｈｏｎｅを買う。", 5 / 7, 4 / 6),
        ("Он пришёл домой.", "он ушёл домой", 2 / 3, 0),
        ("un côté gauche", unicodedata.normalize("NFD", "Un coté gauche"), 2 / 3, 0),
        ("l’été à Paris", unicodedata.normalize("NFD", "L'Été à Paris"), 1, 1),
        ("यह किताब है", "यह कुतुब है", 2 / 3, 0),
        ("ดีมาก", "ดูมาก", 3 / 4, 2 / 3),
        ("İzmir çok güzel", "izmir çok gü\u00adzel", 1, 1),
        ("<t> dogs bark . </t>", "<t> dogs sleep . </t>", 1 / 2, 0),
    ],
)
def test_every_scripts_words_count(output, reference, unigrams, bigrams):
    found = scores(output, reference)
    assert (found["rouge1"], found["rouge2"]) == pytest.approx((100 * unigrams, 100 * bigrams))


@pytest.mark.parametrize(
    ("output", "reference", "language", "expected", "stem"),
    [
        ("le chat dort", "le chats dort", "fr", 2 / 3, "no"),
        ("le chat dort", "le chats dort", None, 2 / 3, "no"),
        ("cat sleep", "cats sleeping", "en", 1, "porter"),
        ("the café open", "the café opens", None, 1, "porter"),
        ("the café open", "the café opens", "de", 2 / 3, "no"),
    ],
)
def test_only_english_is_stemmed(output, reference, language, expected, stem):
    found = scores(output, reference, language=language)
    assert found["rouge1"] == pytest.approx(100 * expected)
    assert found["rouge1_signature"].endswith(f"stem:{stem}{RULES}")


@pytest.mark.parametrize(
    "expected",
    [
        ["mr. li left the u.s. on monday .", "`` why ? ''", "nobody knows"],
        ["Mr. Li paid $3.50 for it.", "Why?", "Nobody knows."],
        ["By Ann Lee .", "It rained.", "Then it snowed."],
        ["he agreed.", "she said so."],
        ["今天天气很好。", "我们去公园！", "好吗？"],
    ],
)
def test_sentences_are_found_in_raw_and_in_tokenised_text(expected):
    join = (" " if expected[0].isascii() else "").join
    assert list(sentences(join(expected))) == expected
    assert first_sentences(join(expected), 2) == join(expected[:2])
    assert scores(join(expected[::-1][-2:]), join(expected[:2]))["rougeL"] == 100


MARKED = ["<S> {} </S> <S> {} </S>", "<t> {} </t> <t> {} </t>", "[unused0] {} [unused2] {} [unused1]"]
MARKED += ["<pad> {}<n>{}</s>", "<d> <p> <s> {} </s> <s> {} </s> </p> </d>", "[CLS] {} [SEP] {} [SEP]"]
MARKED += [f"{{}}{mark}{{}}" for mark in ("<q>", " [X_SEP] ", " <S_SEP> ", "<br />", "\\n", " NEWLINE_CHAR ")]
MARKED += [f"{{}} {mark} {{}}" for mark in ("<nl>", "<newline>", "<EOP>", "<|sep|>", "|||")]


@pytest.mark.parametrize("marked", MARKED)
def test_marks_end_sentences_and_are_no_words(marked):
    output, reference = ("the ferry sank", "a crew swam home"), ("the crew swam home", "a ferry sank")
    theirs = RougeScorer(THEIR_NAMES.values(), use_stemmer=True).score(
        "\n".join(reference), "\n".join(output)
    )
    found = scores(marked.format(*output), marked.format(*reference), language="en")
    assert [found[name] for name in THEIR_NAMES] == pytest.approx(
        [100 * each.fmeasure for each in theirs.values()]
    )


def test_marked_sentences_are_not_split_again_but_a_marked_summary_is():
    assert list(sentences("he met mr . li<q>it rained")) == ["he met mr . li", "it rained"]
    assert list(sentences("<s>It rained. We left.</s>")) == ["It rained.", "We left."]


@pytest.mark.parametrize(("lengths", "count"), [([1, 1, 6], 1), ([1, 2, 2], 2), ([3, 4, 4], 3), ([0], 1)])
def test_the_baseline_is_as_long_as_the_references_up_to_three_sentences(lengths, count):
    assert lead_count([("it rained . " * length,) for length in lengths]) == count


def test_an_ngram_is_new_if_its_own_source_lacks_it():
    found = new_ngrams(["A b, c.", "x y"], ["a b x", "x z z"])
    assert found == pytest.approx({"1": 100 * 3 / 6, "2": 100 * 3 / 4, "3": 100})


def test_the_figures_come_only_with_a_rouge():
    given = examples([("", ""), ("Dogs bark. Cats sleep.", "dogs bark at night")], False)
    outputs, scorer = ["left out", "cats bark"], Scorer(["chrf", "rouge1"], given)
    assert extract_lines(scorer, extract_figures(scorer, outputs)) == [
        "The first sentence of each source: ROUGE-1 66.67",
        "New in the outputs, not in their source: 0.0% of 1-grams, 100.0% of 2-grams",
    ]
    assert extract_figures(Scorer(["chrf"], given), outputs) == {}
