import mmap
import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from seq2lab.data import prepare as preparing
from seq2lab.data.corpora import Files
from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.overlap import unique
from seq2lab.data.prepare import Sentences, prepare
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError

BPE = TokenizerSettings("bpe")
TRAIN = [(f"the cat {n} sleeps", f"le chat {n} dort\u00a0!") for n in range(30)]
VALID = [("Ж valid", "Ж valide")]
TEST = [("Ж test", "Ж essai")]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(prefix, pairs, target_lang="fr"):
    prefix.parent.mkdir(exist_ok=True)
    for side, language in enumerate(("en", target_lang)):
        Path(f"{prefix}.{language}").write_bytes("".join(pair[side] + "\n" for pair in pairs).encode())
    return str(prefix)


def files(folder, train=TRAIN, valid=VALID, test=TEST, target_lang="fr"):
    splits = {"train": train, "valid": valid, "test": test}
    paths = {name: write(folder / name, pairs, target_lang) for name, pairs in splits.items()}
    return Files(source_lang="en", target_lang=target_lang, **paths)


def training_text(prepared):
    sources, targets = (
        tokenizer.decode([sentences[index].tolist() for index in range(len(sentences))])
        for tokenizer, sentences in [
            (prepared.source_tokenizer, prepared.train_source),
            (prepared.target_tokenizer, prepared.train_target),
        ]
    )
    return list(zip(sources, targets, strict=True))


def test_the_ids_spell_the_cleaned_pairs_of_every_training_corpus_in_order(tmp_path):
    more = [(f"dog {n}", f"chien {n}") for n in range(4500)]
    corpus = files(tmp_path, [("  cafe\u0301\tbar ", "café"), ("", "vide"), ("blank", ""), *TRAIN])
    prepared = prepare(replace(corpus, train=[corpus.train, write(tmp_path / "more", more)]), BPE)
    assert training_text(prepared) == [("café bar", "café"), *TRAIN, *more]
    sentences = prepared.train_target
    assert isinstance(sentences.tokens, np.memmap)
    assert (sentences.tokens.dtype, sentences.offsets.dtype) == (np.int32, np.int64)
    assert sentences.offsets[-1] == len(sentences.tokens)
    ids = sentences.tokens.tolist()
    assert prepared.target_counts == [ids.count(each) for each in range(len(prepared.target_tokenizer))]
    report = "\n".join(prepared.report)
    assert "Pairs: 4,531 training, 1 validation, 1 test\n2 dropped: 2 blank\n" in report
    assert "  English: café bar\n  French:  café\n" in report


@pytest.mark.skipif(not hasattr(mmap, "MADV_DONTNEED"), reason="this system keeps what was read")
def test_the_sentences_that_were_read_do_not_stay_in_memory(tmp_path):
    rows, length = 16_000, 1000  # 64 MB
    np.arange(rows * length, dtype=np.int32).tofile(tmp_path / "tokens")
    sentences = Sentences(np.memmap(tmp_path / "tokens", np.int32, "r"), np.full(rows, length))
    before = psutil.Process().memory_info().rss
    assert all(sentences[row][0] == row * length for row in range(rows))
    assert psutil.Process().memory_info().rss - before < 32e6


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_unique_hashes_are_numpys(rows):
    hashes = np.random.default_rng(rows).integers(2**64 - 30, 2**64, (rows, 2), np.uint64)
    np.testing.assert_array_equal(unique(hashes), np.unique(hashes), strict=True)


def test_tokenizers_see_only_training_text(tmp_path):
    prepared = prepare(files(tmp_path), TokenizerSettings("char"))
    assert "Ж".encode() not in prepared.source_tokenizer.model + prepared.target_tokenizer.model


def test_tokenizers_learn_from_a_bounded_sample_that_follows_the_split_seed(tmp_path, monkeypatch):
    monkeypatch.setattr("seq2lab.data.vocabulary.SAMPLE_BYTES", 1000)
    corpus = files(tmp_path, [(f"w{n:03}", f"m{n:03}") for n in range(1000)])  # 10 bytes a pair
    first, second = (
        prepare(replace(corpus, split_seed=seed), TokenizerSettings("word")).source_tokenizer
        for seed in (0, 1)
    )
    assert len(first) == len(second) == 4 + 100
    assert first.model != second.model


def test_a_second_run_reads_the_cache_and_reports_the_same(tmp_path, monkeypatch):
    first = prepare(files(tmp_path / "here"), BPE)
    monkeypatch.setattr(preparing, "build_entry", None)
    second = prepare(files(tmp_path / "moved"), BPE)
    assert (second.report, second.valid, second.test) == (first.report, first.valid, first.test)
    assert training_text(second) == TRAIN


def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path):
    corpus = files(tmp_path)
    before, path = prepare(corpus, BPE), tmp_path / "train.fr"
    stamp = path.stat()
    path.write_bytes(path.read_bytes().replace(b"chat 7", b"chut 7"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    after = prepare(corpus, BPE)
    assert "chut" in training_text(after)[7][1]
    assert after.corpus_hash != before.corpus_hash
    assert after.set_hashes["test"] == before.set_hashes["test"]


def test_hashes_follow_the_text_alone(tmp_path):
    first = prepare(files(tmp_path / "a"), BPE)
    windows = [(source + "\r", target + "\r") for source, target in TRAIN]
    assert prepare(files(tmp_path / "b", windows), TokenizerSettings("char")).corpus_hash == first.corpus_hash
    assert prepare(files(tmp_path / "c", valid=[("a", "b")]), BPE).corpus_hash != first.corpus_hash
    other_test = prepare(files(tmp_path / "d", test=[("a", "b")]), BPE)
    assert other_test.corpus_hash != first.corpus_hash
    assert other_test.set_hashes["test"] != first.set_hashes["test"]


def test_given_tokenizers_are_used_instead_of_new_ones(tmp_path):
    earlier = prepare(files(tmp_path / "earlier", [("dog", "chien")]), BPE)
    corpus = files(tmp_path)
    assert prepare(corpus, BPE).source_tokenizer.model != earlier.source_tokenizer.model
    tuned = prepare(corpus, BPE, (earlier.source_tokenizer, earlier.target_tokenizer))
    assert tuned.source_tokenizer.model == earlier.source_tokenizer.model
    assert tuned.target_tokenizer.model == earlier.target_tokenizer.model
    assert training_text(tuned) == TRAIN


def test_a_shared_vocabulary_holds_both_languages(tmp_path):
    prepared = prepare(files(tmp_path), TokenizerSettings("word", shared=True))
    tokenizer = prepared.source_tokenizer
    assert tokenizer.model == prepared.target_tokenizer.model
    assert tokenizer.decode(tokenizer.encode(["cat chat"])) == ["cat chat"]


@pytest.mark.parametrize(("size", "fault"), [(10, "too small"), (50_000, "too large"), (300, None)])
def test_an_adjusted_vocabulary_is_reported(tmp_path, size, fault):
    prepared = prepare(files(tmp_path), TokenizerSettings("bpe", size))
    notes = [line for line in prepared.report if "vocab_size" in line]
    if fault:
        assert fault in notes[0]
        assert notes[0].endswith(f"source vocabulary has {len(prepared.source_tokenizer)}")
    else:
        assert (notes, len(prepared.source_tokenizer)) == ([], size)


@pytest.mark.parametrize("shared", [False, True])
def test_word_refuses_text_without_spaces(tmp_path, shared):
    rng = random.Random(0)
    train = [(f"a b c d e f g h {n}", "".join(rng.choices("我你他猫狗看见喜欢", k=6))) for n in range(20)]
    with pytest.raises(UserError, match="tokenizer=unigram"):
        prepare(files(tmp_path, train, train[:1], train[1:2], "zh"), TokenizerSettings("word", shared=shared))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="nowhere"):
        prepare(replace(files(tmp_path), valid=str(tmp_path / "nowhere")), BPE)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_before_it_is_drained(tmp_path):
    os.mkfifo(tmp_path / "pipe.tsv")
    with pytest.raises(UserError, match="is a pipe"):
        prepare(replace(files(tmp_path), train=str(tmp_path / "pipe.tsv")), BPE)


def test_the_phrasebook_is_called_synthetic_and_follows_the_split_seed():
    corpus = Phrasebook(train_size=200, held_out_size=10)
    prepared = prepare(corpus, BPE)
    assert prepared.report[0].startswith("Synthetic pairs")
    assert not {pair.source for pair in prepared.test} & {source for source, _ in training_text(prepared)}
    assert prepare(replace(corpus, split_seed=1), BPE).set_hashes["test"] != prepared.set_hashes["test"]
