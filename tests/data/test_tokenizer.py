import io
import pickle
import random

import pytest
from sentencepiece import SentencePieceTrainer

from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import BOS, EOS, PAD, UNK, SentencePieceTokenizer
from seq2lab.data.vocabulary import learn_tokenizer, suited_size

LOSSLESS = ["unigram", "bpe", "char"]
WORDS = ["the", "cat", "cats", "sees", "seeing", "dog", "dogs", "near", "nearly", "garden", "été", "window"]


def sentences(count, words=WORDS, separator=" "):
    rng = random.Random(0)
    return [separator.join(rng.choices(words, k=rng.randint(2, 9))) for _ in range(count)]


def learn(kind, texts=None, vocab_size=None):
    texts = texts or sentences(200)
    return learn_tokenizer(texts, kind, vocab_size, len(texts))


@pytest.mark.parametrize("kind", LOSSLESS)
def test_any_cleaned_text_comes_back_unchanged(kind):
    odd = [
        *"，？！…（）\u00a0\u202f\u200c\u3000▁▅⁇\ufffd猫🙂ﬁ²Ａß",
        "<unk>",
        "</s>",
        "<0x41>",
        " ",
        " ",
        "\t",
    ]
    rng = random.Random(1)
    texts = [clean("".join(rng.choices(odd + WORDS, k=rng.randint(0, 12)))) for _ in range(500)]
    for tokenizer in (learn(kind), learn(kind, [text for text in texts if text])):
        rows = tokenizer.encode(texts)
        assert tokenizer.decode(rows) == texts
        assert not {token for row in rows for token in row} & {*tokenizer.never_written, EOS}
        assert ["".join(tokenizer.labels(row)).removeprefix(" ") for row in rows] == texts


def test_any_ids_decode_to_one_line_without_control_characters():
    tokenizer = learn("bpe")
    rng = random.Random(2)
    rows = [rng.choices(range(len(tokenizer)), k=rng.randint(0, 30)) for _ in range(500)]
    rows += [[4 + byte for byte in f"a{character}b".encode()] for character in "\n\x85\u2028"]
    assert tokenizer.decode(rows[-3:]) == ["a b"] * 3
    for row, text in zip(rows, tokenizer.decode(rows), strict=True):
        labels = tokenizer.labels(row)
        assert len(labels) == len(row)
        assert not any(c < " " or "\x7f" <= c <= "\x9f" for c in text + "".join(labels))


def test_labels_show_a_spelt_character_on_its_first_byte():
    tokenizer = learn("unigram")
    [ids] = tokenizer.encode(["garden猫"])
    assert tokenizer.labels([*ids, EOS]) == [" garden", "猫", "", "", "</s>"]
    assert tokenizer.labels(ids[:-1]) == [" garden", "\ufffd", "\ufffd"]


def test_word_gives_one_id_for_each_word_and_may_write_unk():
    tokenizer = learn("word")
    [ids] = tokenizer.encode(["the purple okapi sees"])
    assert [token == UNK for token in ids] == [False, True, True, False]
    assert tokenizer.decode([[BOS, *ids, EOS, PAD]]) == ["the <unk> <unk> sees"]
    assert tokenizer.never_written == [PAD, BOS]


@pytest.mark.parametrize("kind", [*LOSSLESS, "word"])
@pytest.mark.parametrize("vocab_size", [1, 10**12])
@pytest.mark.parametrize("text", ["a", "▅", "long " * 2000 + "line"], ids=["short", "reserved", "long"])
def test_any_size_works_on_a_single_sentence(kind, vocab_size, text):
    assert 4 < len(learn(kind, [text], vocab_size)) < 400


def test_a_large_alphabet_leaves_room_for_words():
    rng = random.Random(3)
    alphabet = [chr(0x4E00 + number) for number in range(900)]
    texts = sentences(1500, ["".join(rng.choices(alphabet, k=2)) for _ in range(1500)], separator="")
    tokenizer = learn("unigram", texts, vocab_size=500)
    assert sum(len(label.strip()) == 2 for label in tokenizer.labels(range(260, len(tokenizer)))) > 300
    assert tokenizer.decode(tokenizer.encode(texts)) == texts


def test_the_default_size_follows_the_corpus():
    sizes = [suited_size(pairs) for pairs in (5, 29_000, 300_000, 3_000_000, 10**9)]
    assert sizes == [1000, 4000, 8000, 16_000, 16_000]


@pytest.mark.parametrize("kind", [*LOSSLESS, "word"])
def test_learning_is_silent_and_repeatable(kind, capfd):
    assert learn(kind).model == learn(kind).model
    assert capfd.readouterr() == ("", "")


def test_a_tokenizer_can_go_to_another_process():
    tokenizer = learn("bpe")
    assert pickle.loads(pickle.dumps(tokenizer)).encode(WORDS) == tokenizer.encode(WORDS)


def test_damaged_and_foreign_models_are_refused():
    foreign = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=foreign, model_type="char", minloglevel=2
    )
    for model in (b"", b"not a model", learn("bpe").model[:100], foreign.getvalue()):
        with pytest.raises(ValueError, match="SentencePiece"):
            SentencePieceTokenizer(model)
