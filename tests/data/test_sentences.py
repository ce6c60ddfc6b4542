import random

import pytest

from seq2lab.data.lines import clean
from seq2lab.data.missing_numbers import lost_in_translation
from seq2lab.data.sentences import join_sentences, split_sentences


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Dr. Smith paid $3.50, e.g. for tea.|Where is he?|Here!"),
        ("en", "I see Ms. Brown, Mx. Lee and Atty. Cruz.|It took 5 ms.|Ms. Brown left."),
        ("es", "Veo a Mr. Brown y a Dña. Ana."),
        ("en-GB", '"I am here.|You are there."'),
        ("en", '"Why?" she asked.|Wait... what?'),
        ("en", "See http://example.org/a?b=1.Foo now.|Write to a.B@example.Org today."),
        ("en", "1. Open the door.|Done. :)"),
        ("de", "Er ist der 5. Sieger, z. B. am 3. Mai.|2 Hunde spielen."),
        ("de", "ein mann läuft .|zwei hunde spielen ."),
        ("es", "Vi a J. García.|¿Qué tal?"),
        ("fr", "M. Dupont est là.|Où est-il ?"),
        ("fr", "Mme. Dupont voit Mlle. Roy et le Dr. Petit.|Il est prof.|Elle aussi."),
        ("hi", "लड़का किताब देखता है।|लड़का घर देखता है।"),
        ("km", "គាត់ដេក។|នាងញ៉ាំ។"),
        ("en", "He waits…|She is… not here."),
        ("ja", "「行こう！」と彼は言った。"),
        ("zh", "你好。|我很好！"),
        ("unknown", "One.|Two."),
    ],
)
def test_a_line_is_split_at_its_sentences_and_joined_again(language, marked):
    line = marked.replace("|", "" if language == "zh" else " ")
    assert split_sentences(line, language) == marked.split("|")
    assert join_sentences(marked.split("|")) == line


def test_a_bar_ends_a_sentence_only_in_devanagari():
    assert split_sentences("वह सोता है| वह खाती है|", "hi") == ["वह सोता है|", "वह खाती है|"]
    assert split_sentences("Home | News", "en") == ["Home | News"]


@pytest.mark.parametrize("language", ["en", "de", "fr", "zh"])
def test_splitting_loses_no_character(language):
    draw = random.Random(0)
    parts = ["Cat", "dog", "ß", "İ", "3", "猫", "🐈", "e\u0301", "\xa0", *" " * 6, *'...!?。"«»()/@']
    for _ in range(500):
        line = clean("".join(draw.choices(parts, k=draw.randrange(30))))
        sentences = split_sentences(line, language)
        assert all(sentences)
        assert "".join("".join(sentences).split()) == "".join(line.split())


@pytest.mark.parametrize(
    ("source", "translation", "lost"),
    [
        ("It costs 1,250.50 on 07/04.", "Le 4/7, c'est 1\u202f250,50.", []),
        ("See bbc.co.uk, e.g. lemonde.fr/sport.", "Voir.", ["bbc.co.uk", "lemonde.fr/sport"]),
        ("12 books", "١٢ كتابا", []),
        ("12 books and 3 cats", "123 livres", ["12", "3"]),
        ("3 cats, 3 dogs", "3 chats, des chiens", ["3"]),
        ("See https://example.org/a1.", "见https://example.org/a1。", []),
        ("See (www.example.org/1).", "Voir www.exemple.org/1.", ["www.example.org/1"]),
        ("Ask me@example.fr or example.com", "Demandez", ["me@example.fr", "example.com"]),
        ("gehen V;IND;PRS;3;SG 1;PL V;ARG(2,SG)", "geht", []),
        ("Rooms 3;4 and B12; A4", "Les salles", ["3", "4", "12", "4"]),
        ("It is, e.g., in the U.S.", "Ici.", []),
    ],
)
def test_lost_numbers_and_addresses_are_found(source, translation, lost):
    assert lost_in_translation(source, translation) == lost
