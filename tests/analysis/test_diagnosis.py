"""Tables on which the search must fail, and others on which the model must, through the whole diagnosis."""

import math
from types import SimpleNamespace

import pytest
import torch

from seq2lab.analysis.diagnosis import diagnose
from seq2lab.analysis.diagnosis.advice import advise
from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import UNK
from seq2lab.errors import UserError
from seq2lab.search.options import SearchSettings
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table
from seq2lab.sources import SourceSpec

# Greedy takes "a" and gets "a cat" at 0.33; the best is "the cat" at 0.36.
TRAP = {"": {"a": 0.6, "the": 0.4}, "a": {"cat": 0.55, "dog": 0.45}, "the": {"cat": 0.9, "dog": 0.1}}


def diagnose_table(rows, references, *, limit=6, order=None, **options):
    """The table stands in for a model, in which "cat" may also be spelt "c +at"."""
    table = Table(rows, order)
    tokenizer = SimpleNamespace(
        encode=lambda texts: [
            [table.words.index(word) if word in table.words else UNK for word in text.split()]
            for text in texts
        ],
        decode=lambda rows: [table.decode(row).replace(" +", "") for row in rows],
        normalise=str,
        labels=lambda tokens: [table.words[token] for token in tokens],
    )
    spec = SimpleNamespace(
        source_lang="de", target_lang="en", bleu_tokenizer="13a", synthetic=True, search=SearchSettings(1, 0)
    )
    spec.metrics, spec.error_unit, spec.groups = ["accuracy"], None, lambda sources: False
    spec.pretrained = None
    spec.source = SourceSpec(tags=True)  # so that the table is not asked whether the sides are swapped
    translator = SimpleNamespace(
        stepper=table,
        device=torch.device("cpu"),
        model=SimpleNamespace(
            spec=spec, target_tokenizer=tokenizer, source=SimpleNamespace(normalise=list, read=list, cost=len)
        ),
        collate=lambda sources: table.source.expand(len(sources), -1),
        tensor=lambda rows: torch.from_numpy(pad(rows)),
        warn_of_several_sentences=list,
        note_truncated=lambda *_: None,
        require_float32=lambda _: None,
        scoring=lambda sources, options: Scoring.create(
            [limit] * len(sources),
            options.length_penalty,
            min_length=options.min_length,
            no_repeat_ngram=options.no_repeat_ngram,
        ),
    )
    return diagnose(translator, ["Quelle"] * len(references), references, **options)


def facts(diagnosis, *keys):
    return [tuple(sentence[key] for key in keys) for sentence in diagnosis["sentences"]]


def test_where_the_search_must_fail():
    found = diagnose_table(TRAP, ["the cat", "a dog", "a cat"])
    assert facts(found, "verdict", "outscored_by", "reference_lost_at", "reference_lost_token") == [
        ("search error", ["reference", "exact"], 1, "the"),
        ("search error", ["exact"], 2, "dog"),  # the textbook's quick test would blame the model
        ("right", ["exact"], None, None),
    ]
    scores = facts(found, "output_score", "reference_score", "best_score")[1]
    assert list(map(math.exp, scores)) == pytest.approx([0.33, 0.27, 0.36])
    assert [row["search_errors"] for row in found["searches"]] == [
        2 / 3,
        0,
        0,
        0,
        0,
        0,
        0,
        0,
    ]  # as the verdicts


def test_where_the_model_must_fail():
    found = diagnose_table(TRAP, ["a dog", "the", "the cat", "a cat"], beam_size=2)
    assert facts(found, "verdict", "output", "greedy", "proven", "reference_lost_at")[::2] == [
        ("model error", "the cat", "a cat", True, 2),
        ("right", "the cat", "a cat", True, None),
    ]
    assert facts(found, "verdict", "reference_lost_at")[3] == ("model error", None)  # it finished, and lost
    assert found["verdicts"] == {"right": 1, "search error": 0, "model error": 3, "undecided": 0}
    assert found["greedy_differs"] == [1, 2, 3, 4]


def test_without_a_proof_the_verdict_is_undecided():
    assert facts(diagnose_table(TRAP, ["a dog"], beam_size=2, budget=1), "verdict") == [("undecided",)]


def test_the_reference_can_show_a_search_error_that_no_search_finds_and_does_not_leak_into_them():
    decoys = [f"w{number}" for number in range(70)]
    rows = {"": dict.fromkeys(decoys, 0.99 / 70) | {"hidden": 0.01}}
    rows |= {word: {"x": 0.5, "y": 0.5} for word in decoys}
    found = diagnose_table(rows, ["hidden"], budget=5)
    assert facts(found, "verdict", "outscored_by", "proven") == [("search error", ["reference"], False)]
    assert found["sentences"][0]["best"] != "hidden"
    assert facts(diagnose_table(rows, ["hidden"]), "best", "proven") == [("hidden", True)]


def test_the_same_text_in_other_tokens_is_the_same_translation():
    rows = {"": {"c": 0.55, "cat": 0.4, "dog": 0.05}, "c": {"+at": 0.6, "+ow": 0.4}}
    found = diagnose_table(rows, ["cat", "dog"])
    assert facts(found, "verdict", "outscored_by", "reference_lost_at") == [
        ("right", [], None),
        ("model error", [], 1),
    ]


def test_a_reference_out_of_reach_is_no_search_error():
    rows = {"": {"a": 1}, "a": {"b": 0.9, END: 0.1}, "a b": {"c": 0.7, END: 0.3}}
    found = diagnose_table(rows, ["a b c", "unheard", "a b"], limit=3)
    assert facts(found, "verdict", "reference_score")[:2] == [("model error", None)] * 2
    assert found["sentences"][2]["reference_score"] == pytest.approx(math.log(0.27))
    assert any("could write 2 of the references" in advice for advice in found["advice"])


@pytest.mark.parametrize(("constraint", "value"), [("min_length", 3), ("no_repeat_ngram", 1)])
def test_a_reference_that_a_constraint_forbids_is_no_search_error(constraint, value):
    rows = {"": {"a": 1}, "a": {"a": 0.9, "b": 0.1}, "a a": {END: 0.99, "c": 0.01}, "a b": {"c": 1}}
    found = diagnose_table(rows, ["a a"], beam_size=2, **{constraint: value})
    keys = "output", "verdict", "reference_score", "reference_forbidden_by"
    assert facts(found, *keys) == [("a b c", "model error", None, constraint)]
    assert any(f"{value} forbids 1 of the 1 references" in advice for advice in found["advice"])
    assert not any("No search could" in advice for advice in found["advice"])


def test_a_lead_within_rounding_error_is_none():
    rows = {"": {"a": 0.5, "b": 0.49999, "c": 0.00001}, "a": {"x": 0.99997, "y": 0.00003}}
    assert facts(diagnose_table(rows, ["b"]), "output", "verdict") == [("a x", "model error")]


def test_verdicts_use_the_given_penalty_and_empty_optima_are_found_without_it():
    rows = {"": {"a": 0.6, END: 0.4}, "a": {"cat": 0.6, "dog": 0.4}}
    found = diagnose_table(rows, ["a dog", ""], beam_size=4, length_penalty=1)
    assert facts(found, "line", "output", "verdict") == [(1, "a cat", "model error")]
    plain = found["without_length_penalty"]
    assert (plain["empty"], plain["empty_found"], plain["proven"]) == (1, 1, 1)
    assert [(row["search_errors"], row["length_ratio"]) for row in plain["searches"][:2]] == [(1, 1), (0, 0)]


def test_an_output_is_right_if_it_is_any_of_its_references():
    found = diagnose_table(TRAP, [("the dog", "the cat")], beam_size=4)
    [sentence] = found["sentences"]
    assert (sentence["verdict"], sentence["reference"]) == ("right", sentence["output"])
    assert [row["score"] for row in found["searches"] if row["beam_size"] == 4] == [100]


def test_a_metric_that_cannot_tell_is_refused():
    with pytest.raises(UserError, match="Give --metric accuracy"):
        diagnose_table(TRAP, ["a dog"], metric="bleu")


def advice_on(figures, metric="chrf"):
    """The advice for beam 4, given score and p-value by width. Wider beams make fewer search errors."""
    found = diagnose_table(TRAP, ["a dog"], beam_size=4, metric=metric)
    for row in found["searches"][:-1]:
        row["score"], row["p_value"] = figures.get(row["beam_size"], (30, 1))
        row["search_errors"] = 1 / row["beam_size"]
    return " ".join(advise(found))


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({8: (30.4, 0.001), 16: (31, 0.001), 64: (31.05, 0.001)}, "Use --beam-size 16: it gains 1.0 chrF"),
        ({2: (31, 0.001)}, "Use --beam-size 2"),
        ({64: (30.4, 0.2)}, "Beams above 4 are no better"),
        ({64: (44, 0.2)}, "Beam 64 gains 14.0 chrF over beam 4, but that may be chance"),
        ({64: (30.01, 0.001)}, "Beams above 4 are no better"),
        ({64: (28, 0.001)}, "Beam 64 cuts search errors from 25.0% to 1.6%, yet loses 2.0 chrF"),
    ],
)
def test_a_beam_is_advised_only_for_a_clear_gain(figures, expected):
    advice = advice_on(figures)
    assert expected in advice
    assert ("--beam-size" in advice) == ("--beam-size" in expected)


@pytest.mark.parametrize(
    ("references", "beam_size", "expected"),
    [
        (["the cat"] * 20, 1, "The search, at least in part: beam 2 is better by 100.0"),
        (["the cat"] * 2, 1, "This set cannot tell"),
        (["a dog"] * 20, 1, "The model: 100.0% of the outputs are search errors, but"),
        (["a dog"] * 20, 2, "The model: no search found"),
        (["a cat"] * 2, 1, "Neither"),
    ],
)
def test_one_sentence_says_whether_it_is_the_search_or_the_model(references, beam_size, expected):
    found = diagnose_table(TRAP, references, beam_size=beam_size)
    assert found["answer"].startswith(expected)


def test_a_lower_error_rate_is_a_gain():
    advice = advice_on({2: (28, 0.001), 64: (33, 0.001)}, "error_rate")
    assert "Use --beam-size 2: it saves 2.0 points of error rate" in advice
    assert "yet adds 3.0 points" in advice


@pytest.mark.parametrize(
    ("beam_size", "penalty", "ratios", "expected"),
    [
        (4, 1, (1.2, 1.0), "--length-penalty below 1"),
        (4, 1, (1.2, 1.2), "20% longer than the references with or without the length penalty"),
        (4, 0, (1.2, 1.2), "repeated words"),
        (4, 1, (0.8, 0.7), "--length-penalty above 1"),
        (4, 1, (0.8, 0.8), "20% shorter than the references with or without the length penalty"),
        (4, 0, (0.8, 0.8), "--length-penalty above 0"),
        (1, 0, (0.8, 0.8), "lost words"),
    ],
)
def test_the_penalty_is_not_blamed_for_a_length_that_it_does_not_change(beam_size, penalty, ratios, expected):
    found = diagnose_table(TRAP, ["a dog"], beam_size=beam_size, length_penalty=penalty)
    for block, ratio in zip((found, found["without_length_penalty"]), ratios, strict=True):
        for row in block["searches"]:
            row["length_ratio"] = ratio
    advice = " ".join(advise(found))
    assert expected in advice
    assert ("--length-penalty" in advice) == ("--length-penalty" in expected)


def test_unsegmented_references_need_a_tokenizer_that_splits_them():
    with pytest.raises(UserError, match="no spaces"):
        diagnose_table(TRAP, ["今天的天气很好。"], metric="bleu")
    assert (
        "tok:zh"
        in diagnose_table(TRAP, ["今天的天气很好。"], metric="bleu", bleu_tokenizer="zh")["signature"]
    )
