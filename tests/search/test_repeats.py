"""Blocking runs of words, whatever tokens they are made of."""

import json
import random

import pytest
import torch

from search_cases import NOTHING, VOCAB, assert_same, list_all, random_model
from seq2lab import Translator
from seq2lab.search.exact import exact_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from task_corpora import news, write_news
from tiny import sentences, train

STARTS = (4, 5)  # the other token, 1, continues a word


def repeats_words(tokens, n):
    """Whether n - 1 words and the start of the next come twice."""
    words = [[]]
    for token in tokens:
        words += [[]] * (token in STARTS)
        words[-1] = [*words[-1], token]
    runs = [str([*words[end - n + 1 : end], words[end][0]]) for end in range(n, len(words))]
    return len(set(runs)) < len(runs)


@pytest.mark.parametrize("seed", range(9))
def test_exact_search_finds_the_best_that_repeats_no_run_of_words(seed):
    model, source, n = random_model(seed), sentences([3], VOCAB, seed), 1 + seed % 3
    starts = torch.tensor([token in STARTS for token in range(VOCAB)])
    scoring = Scoring.create([7], 3, no_repeat_ngram=n, word_starts=starts)
    [best] = exact_search(model, source, scoring, [NOTHING], 5000)
    assert_same([best], list_all(model, source[0], 7, 3, lambda tokens: not repeats_words(tokens, n))[:1])


@pytest.mark.parametrize("n", [1, 2, 3])
def test_only_what_would_repeat_is_blocked_in_a_prefix_of_fixed_size_too(n):
    dice, starts = random.Random(n), torch.tensor([token in STARTS for token in range(VOCAB)])
    scoring = Scoring.create([99], no_repeat_ngram=n, word_starts=starts)
    for _ in range(30):
        tokens = []
        while len(tokens) < 16:
            allowed = [token for token in (1, 4, 5) if not repeats_words([*tokens, token], n)]
            padded = torch.tensor([[tokens + [4] * (16 - len(tokens))]])
            left = scoring.constrain(torch.zeros(1, 1, VOCAB), padded, torch.tensor(len(tokens)))[0, 0]
            assert [token for token in (1, 4, 5) if left[token] == 0] == allowed
            tokens.append(dice.choice(allowed))


def test_a_summariser_may_name_a_person_twice_but_not_say_four_words_again(tmp_path):
    table = write_news(tmp_path / "news.jsonl", news())
    run = train(tmp_path / "run", data=["task=summarisation", f"data.train={table}"])
    translator = Translator.load(run, "cpu")
    tokenizer, name = translator.model.target_tokenizer, "Zbigniew Wojciechowski"
    own = json.loads((run / "model" / "spec.json").read_text())["search"]["no_repeat_ngram"]
    options = Options(1, 1.0, max_length=200, no_repeat_ngram=own)
    scoring = translator.scoring(translator.encode(["It rained."]), options)

    def can_write(text):
        [tokens] = tokenizer.encode([text])
        for length, token in enumerate(tokens):
            prefix = torch.tensor([[tokens[:length]]], dtype=torch.long)
            if scoring.constrain(torch.zeros(1, 1, len(tokenizer)), prefix)[0, 0, token] < 0:
                return False
        return True

    assert len(tokenizer.encode([name])[0]) > 4
    assert can_write(f"{name} wins today. Many came. {name} sings.")
    assert can_write("Nobody knew why today. Nobody knew why it rained.")
    assert not can_write("Nobody knew why today. Nobody knew why today.")
