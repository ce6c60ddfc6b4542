"""What preparing makes of lexicons and of tables of inflections."""

from itertools import product
from random import Random

import pytest

from seq2lab.data.corpora import Files
from seq2lab.data.prepare import prepare
from seq2lab.data.splits import split
from seq2lab.data.tokenizer import UNK, TokenizerSettings
from seq2lab.errors import UserError
from task_corpora import ENDINGS, inflections, word, write

SYMBOLS = TokenizerSettings("symbols")


def table(tmp_path, rows, **settings):
    return Files(source_kind="symbols", train=str(write(tmp_path / "table.tsv", rows)), **settings)


def lemmas(splits):
    sets = {"train": [*splits.train()], **splits.sets}
    return {name: {pair[0].rsplit(maxsplit=1)[0] for pair in pairs} for name, pairs in sets.items()}


@pytest.mark.parametrize("settings", [{}, {"group_references": False}, {"overlap_by": "source"}], ids=str)
def test_drawn_sets_have_whole_lemmas_of_their_own(settings, tmp_path):
    rows = [f"{start}{row}" for start in ("", "sich ") for row in inflections(60)]
    Random(0).shuffle(rows)
    corpus = table(tmp_path, rows, features_column=3, held_out_size=12, **settings)
    splits = split(corpus, tmp_path)[0]
    found = lemmas(splits)
    assert sum(map(len, found.values())) == len(set().union(*found.values())) == len(rows) // len(ENDINGS)
    assert [len(pairs) for pairs in splits.sets.values()] == [12, 12]
    assert splits.train_size == len(rows) - 24


def test_the_seed_chooses_the_lemmas_and_the_order_of_the_rows_does_not(tmp_path):
    def drawn(rows, **settings):
        return lemmas(split(table(tmp_path, rows, features_column=3, **settings), tmp_path)[0])

    rows = inflections(100)
    assert drawn(rows) == drawn(rows[::-1]) != drawn(rows, split_seed=1)
    by_form = drawn(rows, hold_out_lemmas=False)
    assert by_form["test"] & by_form["train"]


def test_a_given_set_may_share_lemmas_with_training(tmp_path):
    rows = inflections(60)
    test = str(write(tmp_path / "test.tsv", rows[::3]))
    splits = split(table(tmp_path, rows, features_column=3, test=test), tmp_path)[0]
    found = lemmas(splits)
    assert found["train"] == found["test"] - found["valid"]
    assert splits.seen == {"test": [], "valid": []}


def test_no_lemma_is_drawn_of_which_an_earlier_model_saw_a_form(tmp_path):
    rows = inflections(60)
    earlier = split(table(tmp_path, rows[:150:3], features_column=3), tmp_path)[0]
    known = lemmas(earlier)["train"]
    found = lemmas(split(table(tmp_path, rows, features_column=3), tmp_path, earlier.trained_on)[0])
    assert not known & (found["test"] | found["valid"])


def test_too_few_lemmas_are_refused_with_a_way_out(tmp_path):
    rows = [f"{lemma}\t{lemma}{number}\tV;{number}" for lemma in ("ab", "cd") for number in range(40)]
    with pytest.raises(UserError, match=r"2 usable lemmas.*data.hold_out_lemmas=false"):
        split(table(tmp_path, rows, features_column=3), tmp_path)[0]


@pytest.mark.parametrize(
    "symbols",
    [
        ["<s>", "</s>", "<unk>", "<pad>", "▁", "▅", "▁a", "a</s>", "?", "K", "T", "AH"],
        ["<s>", "</s>", "<unk>", "<0x41>", "<sil>"],
        ["I_TURN_RIGHT", "I_TURN_LEFT", "I_JUMP", "I_WALK"],
        [
            f"{voice}-{place}-fricative"
            for voice, place in product(("voiced", "voiceless"), ("dental", "velar"))
        ],
    ],
    ids=["special", "only special", "actions", "names of sounds"],
)
def test_each_spaced_symbol_is_one_token_and_comes_back(symbols, tmp_path):
    dice = Random(0)
    rows = [f"{word(dice)}\t{' '.join(dice.choices(symbols, k=4))}" for _ in range(60)]
    prepared = prepare(table(tmp_path, rows), SYMBOLS)
    [ids] = prepared.target_tokenizer.encode([" ".join(symbols)])
    assert len(set(ids) - {UNK}) == len(ids) == len(symbols)
    assert prepared.target_tokenizer.decode([ids]) == [" ".join(symbols)]
    assert prepared.target_tokenizer.labels(ids) == [f" {symbol}" for symbol in symbols]


def test_a_word_tokenizer_learns_sentence_marks_and_takes_unk_for_its_own(tmp_path):
    rows = [f"<s> see {n} <unk> </s>\t<s> voir {n} <unk> </s>" for n in range(30)]
    corpus = Files(source_lang="en", target_lang="fr", train=str(write(tmp_path / "a.tsv", rows)))
    [ids] = prepare(corpus, TokenizerSettings("word")).target_tokenizer.encode(["<s> voir <unk> </s>"])
    assert [token == UNK for token in ids] == [False, False, True, False]


@pytest.mark.parametrize("count", [12, 200])
def test_forms_of_several_words_are_spelt_so_that_a_new_lemma_can_be(count, tmp_path):
    dice = Random(0)
    verbs = sorted({word(dice) for _ in range(count)})
    auxiliaries = ["habe", "hast", "hat", "haben", "habt", "hatte", "hatten", "hattest"]
    rows = [f"sich {verb}en\t{aux} ge{verb}t\tV;{n}" for verb in verbs for n, aux in enumerate(auxiliaries)]
    prepared = prepare(table(tmp_path, rows, features_column=3), SYMBOLS)
    assert [each.kind for each in prepared.tokenizers] == ["char", "char"]


def test_the_columns_and_one_pair_as_tokens_are_reported_also_from_the_cache(tmp_path):
    rows = ["pronunciation\tword", "K AA B\tcab", *(f"K AA B B\t{word(Random(n))}" for n in range(60))]
    corpus = table(tmp_path, rows, valid=str(write(tmp_path / "valid.tsv", [rows[0], "B AA\tba"])))
    built, cached = (prepare(corpus, SYMBOLS).report for _ in range(2))
    assert built == cached
    assert cached[-2:] == ["  Source: c a b", "  Target: K AA B"]
    assert any("table.tsv" in line and "pronunciation" in line for line in cached)
