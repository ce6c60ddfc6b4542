"""Several corpora in one preparation: their shares, their tags, and what each keeps out of the others."""

import random
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from seq2lab.data.batching import BatchPlan, Epochs, StepSize
from seq2lab.data.corpora import Files
from seq2lab.data.links import read_side
from seq2lab.data.mixture import Mixture
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import SourceEncoding, TokenizerSettings
from seq2lab.errors import UserError
from task_corpora import write

CHAR = TokenizerSettings("char")
ENGLISH = [f"the {a} sees number {n}" for a in ("dog", "cat", "man") for n in range(20)]


@pytest.fixture
def table(tmp_path):
    def written(name, pairs):
        return str(write(tmp_path / f"{name}.tsv", ["source\ttarget", *map("\t".join, pairs)]))

    return written


def into(language, sentences=ENGLISH):
    return [(text, f"{language} {text[::-1]}") for text in sentences]


def mixture(**corpora):
    return Mixture(corpora=corpora, source_lang="en", target_lang="fr")


def training(prepared, name):
    """The corpus's training pairs, read back from their tokens."""
    sizes = {key: counts["train"] for key, counts in prepared.by_corpus.items()}
    start = sum(sizes[key] for key in list(sizes)[: list(sizes).index(name)])
    sides = zip(prepared.tokenizers, (prepared.train_source, prepared.train_target), strict=True)
    rows = range(start, start + sizes[name])
    return list(zip(*(own.decode([side[row].tolist() for row in rows]) for own, side in sides), strict=True))


@pytest.mark.parametrize("size", [StepSize(16), StepSize(None, 200, 2)])
@pytest.mark.parametrize(
    ("weights", "temperature"), [((1, 1, 1), 1), ((1, 1, 1), 5), ((3, 1, 0.5), 2), ((1, 0.01, 1), 0.7)]
)
def test_corpora_are_drawn_in_the_stated_shares_and_their_pairs_equally_often(weights, temperature, size):
    sizes, epochs = [1000, 170, 31], 9
    corpora = {f"c{n}": {"train": "x", "weight": weight} for n, weight in enumerate(weights)}
    draws = Mixture(corpora=corpora, temperature=temperature, source_kind="symbols").draws(sizes)
    lengths = np.random.default_rng(0).geometric(0.1, sum(sizes))
    plan = BatchPlan(lengths, lengths, size, 3, Epochs(lengths, sizes, draws))
    batches = [plan.batch(step) for step in range(epochs * plan.steps_per_epoch)]
    times = np.split(np.bincount(np.concatenate(batches), minlength=sum(sizes)), np.cumsum(sizes)[:-1])
    masses = np.array(weights) * np.array(sizes) ** (1 / temperature)
    shares = np.array([each.sum() for each in times]) / (epochs * sum(sizes))
    assert shares == pytest.approx(masses / masses.sum(), abs=0.001)
    assert all(each.max() - each.min() <= 1 for each in times)
    if size.tokens:
        assert all(len(batch) * (lengths[batch].max() + 1) <= size.tokens * size.shares for batch in batches)


def test_tags_do_not_count_against_the_size_of_the_vocabulary(table):
    corpus = mixture(a={"train": table("a", into("fr")), "tags": "x,y"})
    prepared = prepare(replace(corpus, unicode="NFD"), TokenizerSettings("bpe", 300))
    assert "Vocabulary (bpe): 300 source, 300 target" in prepared.report
    assert not any("vocab_size" in line for line in prepared.report)


def test_a_weight_changes_the_hash_and_no_token_on_disk(table):
    a, b = {"train": table("a", into("a", ENGLISH[:30]))}, {"train": table("b", into("b", ENGLISH[30:]))}
    even, weighted = (prepare(mixture(a=a, b=b | {"weight": weight}), CHAR) for weight in (1, 3))
    assert even.train_target.tokens.filename == weighted.train_target.tokens.filename
    assert even.corpus_hash != weighted.corpus_hash and weighted.draws == [14, 42]


def test_a_corpus_holds_out_what_it_would_alone_and_a_synthetic_one_nothing(table):
    real = table("real", into("fr"))
    alone = prepare(Files(train=real, source_lang="en", target_lang="fr"), CHAR)
    made_up = table("bt", into("fr", [f"a bird counts to {n}" for n in range(200)]))
    both = prepare(
        mixture(bt={"train": made_up, "synthetic": True, "tags": "bt"}, real={"train": real}), CHAR
    )
    assert (both.sets, both.set_hashes) == (alone.sets, alone.set_hashes)
    assert both.by_corpus["bt"]["train"] == 200
    with pytest.raises(UserError, match="No corpus has a validation set"):
        prepare(mixture(bt={"train": made_up, "synthetic": True}), CHAR)


@pytest.mark.parametrize(
    "leak",
    [
        lambda source, target: (source.upper() + "!", f"distilled {target}"),
        lambda source, target: (f"back-translated {source}", target),
        lambda source, target: (target, source),
    ],
)
@pytest.mark.parametrize("is_given", [False, True])
def test_what_one_corpus_holds_out_is_dropped_from_the_others(table, leak, is_given):
    real = {"train": table("real", into("fr"))} | (
        {"test": table("test", into("fr")[:4])} if is_given else {}
    )
    copy = {"train": table("copy", [leak(*pair) for pair in into("fr")]), "synthetic": True}
    prepared = prepare(mixture(copy=copy, real=real), CHAR)
    held_out = {pair[:2] for pairs in prepared.sets.values() for pair in pairs}
    assert training(prepared, "copy") == [leak(*pair) for pair in into("fr") if pair not in held_out]
    assert len(held_out) >= 6 and prepared.seen == {"valid": [], "test": []}

    kept = prepare(mixture(copy=copy | {"drop_overlap": False}, real=real), CHAR)
    assert kept.seen == {"valid": [], "test": [0, 1, 2, 3] * is_given}


def test_a_list_of_words_loses_the_sentences_that_another_corpus_holds_out(table):
    words, test = [(f"word{n}", f"mot{n}") for n in range(40)], into("fr")[:4]
    near = [(f"{test[0][0].title()}!", "other words"), ("some words", test[1][1])]
    real = {"train": table("real", into("fr")[4:]), "test": table("test", test)}
    lexicon = {"train": table("lexicon", words + near), "synthetic": True}
    assert training(prepare(mixture(real=real, lexicon=lexicon), CHAR), "lexicon") == words
    kept = prepare(mixture(real=real, lexicon=lexicon | {"drop_overlap": False}), CHAR)
    assert kept.seen == {"valid": [], "test": [0, 1]}


@pytest.mark.parametrize(
    ("theirs", "leaks"), [({"tags": ["nl"]}, False), ({"tags": ["fr", "bt"]}, True), ({}, True)]
)
def test_an_equal_word_of_another_language_is_no_leak(table, theirs, leaks):
    words = table("words", [(f"word{n}", f"w o {n}") for n in range(40)])
    corpora = {"fr": {"train": words, "tags": ["fr"]}, "other": {"train": words, "synthetic": True} | theirs}
    prepared = prepare(Mixture(corpora=corpora, source_kind="symbols"), TokenizerSettings("symbols"))
    counts = prepared.by_corpus
    assert leaks != (
        "other: Training words that a corpus with other tags holds out: 4." in str(prepared.report)
    )
    assert (counts["fr"]["train"], counts["other"]["train"]) == (36, 36 if leaks else 40)


def test_a_drawn_lemma_is_kept_out_of_the_other_corpora(tmp_path):
    def forms(tag):
        rows = [f"stem{n}\tstem{n}{tag.lower()}\tN;{tag}" for n in range(40)]
        return {"train": str(write(tmp_path / f"{tag}.tsv", rows)), "features_column": 3}

    corpora = {"real": forms("PL") | {"tags": "de"}, "more": forms("DAT") | {"synthetic": True, "tags": "de"}}
    prepared = prepare(Mixture(corpora=corpora, source_kind="symbols"), TokenizerSettings("symbols"))
    assert prepared.by_corpus["more"]["train"] == 36
    assert prepared.source_tokenizer.labels(prepared.train_source[0])[:4] == ["⟨de⟩", "⟨N⟩", "⟨PL⟩", "s"]


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char", "word"])
def test_a_tag_is_one_token_that_no_text_has_and_no_output_holds(table, kind):
    corpora = {code: {"train": table(code, into(code)), "target_lang": code} for code in ("fr", "de")}
    prepared = prepare(mixture(**corpora), TokenizerSettings(kind, shared=True))
    source, target = prepared.tokenizers
    assert (source.kind, [*source.tags], source.model) == (kind, ["fr", "de"], target.model)
    firsts = Counter(int(prepared.train_source[row][0]) for row in range(len(prepared.train_source)))
    assert firsts == dict.fromkeys(source.tags.values(), 54)
    tagged, inside = SourceEncoding().rows(source, ["⟨de⟩the dog", "the ⟨de⟩ dog"])
    assert tagged == [source.tags["de"], *source.encode(["the dog"])[0]]
    assert source.tags["de"] not in inside and source.tags["de"] in target.never_written
    side = read_side("⟨de⟩the dog", source)
    assert (side.words, side.owners[0], side.owners[-1]) == (["the", "dog"], [], [1])


def test_for_each_finds_the_corpora_and_corpora_changes_them(tmp_path, table):
    for code in ("fr", "de", "nl"):
        table(f"{code}_train", into(code))
    each = {"train": "{name}_train.tsv", "target_lang": "{name}", "tags": ["to-{name}"]}
    found = Mixture(
        root=str(tmp_path), source_lang="en", for_each=each, corpora={"nl": None, "fr": {"weight": 2}}
    )
    assert [(name, own.tags, own.weight) for name, own in found.absolute().members.items()] == [
        ("de", ("to-de",), 1),
        ("fr", ("to-fr",), 2),
    ]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"wieght": 2}, r"no setting data\.corpora\.a\.wieght\. Did you mean data\.corpora\.a\.weight"),
        ({"source_kind": "symbols"}, r"no setting data\.corpora\.a\.source_kind"),
        ({"root": "x"}, r"no setting data\.corpora\.a\.root"),
        ({"weight": 0}, r"data\.corpora\.a\.weight cannot be 0"),
        ({"train": None}, r"In the corpus a: It needs data\.corpora\.a\.train\.$"),
        ({"tags": ["two words"]}, "cannot hold 'two words'"),
        ({"unicode": "NFD"}, r"Set data\.unicode"),
        ({"synthetic": True, "held_out_size": 3}, "never held out"),
        ({"test": ["x", "y"]}, "several sets"),
    ],
)
def test_a_mistake_names_the_corpus_and_its_key(own, message):
    with pytest.raises(UserError, match=message):
        mixture(a={"train": "x.tsv"} | own)


def test_a_column_of_splits_holds_out_nothing_synthetic(tmp_path, table):
    rows = [f"a bird {n}\tun oiseau {n}\t{('train', 'valid', 'test')[n % 3]}" for n in range(30)]
    made_up = str(write(tmp_path / "bt.tsv", ["source\ttarget\tsplit", *rows]))
    corpus = mixture(real={"train": table("real", into("fr"))}, bt={"train": made_up, "synthetic": True})
    prepared = prepare(corpus, CHAR)
    assert "bird" not in str(prepared.sets) and prepared.by_corpus["bt"]["train"] == 10


def test_synthetic_pairs_get_the_tag_that_their_language_is_given():
    found = mixture(
        fr={"train": "x"},
        de={"train": "x", "target_lang": "de"},
        bt={"train": "x", "tags": "bt"},
        own={"train": "x", "tags": "talks,fr"},
    )
    assert [each.tags for each in found.members.values()] == [("fr",), ("de",), ("fr", "bt"), ("talks", "fr")]


def test_no_test_set_overrules_one_of_two_files():
    corpora = {"a": {"train": "x", "test_source": "y", "test_target": "z"}}
    [member] = Mixture(corpora=corpora, source_kind="symbols", test=False).members.values()
    assert (member.test, member.test_source, member.drawn_sets) == (False, None, ["valid"])


def test_without_a_test_set_its_pairs_are_trained_on(table):
    files = {"train": table("all", into("fr")), "source_lang": "en", "target_lang": "fr"}
    usual, without = (prepare(Files(**files, test=test), CHAR) for test in (None, False))
    assert (usual.counts["train"], without.counts["train"], [*without.sets]) == (54, 57, ["valid"])
    assert without.valid == usual.valid


@pytest.mark.parametrize("kind", ["bpe", "char", "word"])
def test_nfd_splits_hangul_and_accents_and_gives_back_nfc(table, kind):
    dice = random.Random(0)
    texts = [" ".join(dice.choices(["한국", "말", "été", "ǻ"], k=4)) + f" {n}" for n in range(60)]
    files = Files(
        train=table("ko", zip(texts, reversed(texts), strict=True)),
        source_lang="src",
        target_lang="tgt",
        unicode="NFD",
    )
    source, target = prepare(files, TokenizerSettings(kind)).tokenizers
    text = "말 été 한국"
    assert (
        "".join(source.labels(source.encode([text])[0])).strip() == unicodedata.normalize("NFD", text) != text
    )
    assert target.decode(target.encode([text])) == [text]
    assert [max(owners) for owners in read_side(text, source).owners][-1] == 2
    if kind == "char":  # a syllable that training lacks, of letters that it has
        assert set(source.encode(["만"])[0]) <= source.pieces().keys()
