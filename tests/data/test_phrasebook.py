import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from seq2lab.data.datasets.phrasebook import EVERYDAY, GREETING, generate, lexicon
from seq2lab.data.datasets.phrasebook.grammar import conjugated
from seq2lab.data.datasets.phrasebook.nouns import Nominal
from seq2lab.data.datasets.phrasebook.phrase import linked, spell


@pytest.fixture(scope="module")
def corpus():
    return generate(seed=0, train_size=30_000, held_out_size=500)


@pytest.fixture(scope="module")
def examples(corpus):
    """All that the grammar made."""
    set_phrases = {GREETING, *EVERYDAY}
    return [example for split in corpus.values() for example in split if example not in set_phrases]


@pytest.fixture(scope="module")
def lowered(examples):
    """Each pair in lower case, with no final mark and a space at each end."""
    return [tuple(f" {text.lower().strip('.? ')} " for text in (e.source, e.target)) for e in examples]


# English words, and what the French must then hold. Each must occur, and be right every time.
FORMS = [
    # elision and h aspiré
    ("the man", r"l'homme"),
    ("the owl", r" (le|au|du) hibou "),
    ("the hedgehog", r" (le|au|du) hérisson "),
    ("the egg", r"l'œuf"),
    ("i have", r" j'ai "),
    ("i live", r" j'habite "),
    ("because he", r" parce qu'il "),
    ("that alice", r" qu'alice "),
    ("if they", r" s'ils "),
    ("if she", r" si elle "),
    ("it is not a", r"ce n'est pas une? "),
    # forms before a vowel
    ("this hotel", r" cet hôtel "),
    ("this owl", r" ce hibou "),
    ("this actress", r" cette actrice "),
    ("my omelette", r" mon omelette "),
    ("her water", r" son eau "),
    ("her brother", r" son frère "),
    ("his sister", r" sa sœur "),
    ("beautiful bird", r" bel oiseau "),
    ("beautiful elephants", r" beaux éléphants "),
    ("the old man", r" (le|au) vieil homme "),
    ("a new computer", r"(un|de) nouvel ordinateur "),
    # contractions and partitives
    ("at the market", r" au marché "),
    ("at the hotel", r" à l'hôtel "),
    ("at the station", r" à la gare "),
    ("near the museum", r" près du musée "),
    ("near a bank", r" près d'une banque "),
    ("talks to the children", r" parle aux enfants "),
    ("wants water", r" veut de l'eau "),
    ("he drinks tea", r"il boit du thé "),
    ("wants soup", r" veut de la soupe "),
    ("likes tea", r" aime le thé "),
    ("has small", r"[ ']a (de|une?) petit"),
    ("eats apples", r" mange des pommes "),
    # agreement and the place of adjectives
    ("black cat", r" chat noir "),
    ("white cows", r" vaches blanches "),
    ("gray horses", r" chevaux gris "),
    ("old newspapers", r" vieux journaux "),
    ("owls", r" hiboux "),
    ("a small house", r"(une|de) petite maison "),
    ("pretty blue dress", r" jolie robe bleue "),
    ("she is happy", r"elle est heureuse "),
    ("we are tired", r" nous sommes fatigués "),
    # verbs, negation and questions
    ("we eat", r" nous mangeons "),
    ("you buy", r" tu achètes "),
    ("they drink", r"ils boivent "),
    ("i am reading", r" je lis "),
    ("he often", r"il \w+ souvent "),
    ("does not have a", r" n'a pas d[e']"),
    ("does not eat an apple", r" ne mange pas de pomme "),
    ("do not drink water", r" ne b\w+ pas d'eau "),
    ("does not like the", r" n'aime pas l"),
    ("never sings", r" ne chante jamais "),
    ("what does she", r"^ qu'est-ce qu'elle \w+ $"),
    ("why do you", r"^ pourquoi est-ce que tu "),
    ("where is the station", r"^ où est la gare $"),
]


@pytest.mark.parametrize(("english", "french"), FORMS)
def test_french_forms(lowered, english, french):
    words = f" {english} "
    targets = [target for source, target in lowered if words in source]
    assert targets
    assert [target for target in targets if not re.search(french, target)] == []


def test_nothing_that_french_or_english_forbids(lowered):
    vowel = "(?:[aeiouéœ]|h(?!ibou|érisson))"
    french = re.compile(
        rf"[ '](?:le|la|de|je|ne|que|ce|ma|ta|sa|du|au) {vowel}| (?:à|de) les? | de (?:des|du) | si ils? "
        rf"|'(?!{vowel})(?!hui)| (?:cet|bel|vieil|nouvel) (?!{vowel})| des (?:petit|grand|beau|bell|vie|joli)"
    )
    english = re.compile(
        r" a [aeiou]| an [^aeiou]|(?<!does) (?:he|she) (?:do|are|have) | (?:i|we) (?:does|is) "
    )
    assert [pair for pair in lowered if english.search(pair[0]) or french.search(pair[1])] == []


def test_a_worked_sentence_and_its_links():
    man = Nominal(linked("the", "le") + linked("man", "homme", content=True), "adult", 2, feminine=False)
    listen = next(verb for verb in lexicon.VERBS if verb.english == "listen")
    example = spell(conjugated(man, listen, linked("not", "ne pas")), ".")
    assert (example.source, example.target) == ("The man does not listen.", "L'homme n'écoute pas.")
    assert example.links == ((0, 0), (1, 0), (2, 1), (3, 1), (3, 2), (4, 1))
    assert example.content_links == ((1, 0), (4, 1))


def test_links_join_words_that_translate_each_other(examples):
    stems = {"black": "noir", "cat": "chat", "small": "petit", "eats": "mange", "often": "souvent"}
    seen = set()
    for example in [*examples, GREETING, *EVERYDAY]:
        source, target = example.source.lower().strip(".?").split(), example.target.lower().split()
        assert set(example.content_links) <= set(example.links)
        assert all(0 <= i < len(source) and 0 <= j < len(target) for i, j in example.links)
        content = dict(example.content_links)
        assert len(content) == len(example.content_links)
        for i, word in enumerate(source):
            if word in stems:
                assert stems[word] in target[content[i]]
                seen.add(word)
            assert word not in ("the", "a", "does", "is") or i not in content
    assert seen == set(stems)


def test_orthography(examples):
    for example in examples:
        assert re.fullmatch(r"[A-Z]\w*( \w+)+[.?]", example.source)
        assert re.fullmatch(r"[\w'-]+( [\w'-]+)*(\.| \?)", example.target)
        assert example.target[0].isupper()
        assert example.source[-1] == example.target[-1]


def test_each_source_has_one_translation(corpus):
    pairs = {(example.source, example.target) for split in corpus.values() for example in split}
    assert len(pairs) == len({source for source, _ in pairs})


def test_held_out_sources_occur_once(corpus):
    assert [len(corpus[split]) for split in ("train", "valid", "test")] == [30_000, 500, 500]
    counts = Counter(example.source for split in corpus.values() for example in split)
    assert {counts[example.source] for example in corpus["valid"] + corpus["test"]} == {1}


def test_lengths(corpus):
    lengths = {name: [len(example.source.split()) for example in split] for name, split in corpus.items()}
    assert set(lengths["train"]) == set(range(2, 41))
    assert 12 < sum(lengths["train"]) / len(lengths["train"]) < 14
    assert all(sum(length >= 30 for length in lengths[name]) >= 40 for name in ("valid", "test"))


def test_everyday_phrases_are_frequent(corpus):
    counts = Counter((example.source, example.target) for example in corpus["train"])
    assert counts["How are you?", "Comment vas-tu ?"] / 30_000 == pytest.approx(0.01, rel=0.2)
    assert all(counts[example.source, example.target] > 100 for example in EVERYDAY)


def test_the_seed_alone_fixes_the_held_out_sets(corpus):
    assert generate(0, 10, 500)["test"] == corpus["test"]
    assert generate(1, 10, 500)["test"] != corpus["test"]


def test_another_process_makes_the_same_corpus():
    code = "from seq2lab.data.datasets.phrasebook import generate; print(ascii(generate(3, 300, 20)))"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, encoding="utf-8")
    assert output.strip() == ascii(generate(3, 300, 20))
