from random import Random

import torch

from seq2lab.search.scoring import Scoring, forbidding


def test_the_reasons_cover_what_the_search_rules_out():
    dice = Random(0)
    for _ in range(300):
        scoring = Scoring.create([99], min_length=dice.randrange(9), no_repeat_ngram=dice.randrange(5))
        prefix = dice.choices([4, 5, 6], k=dice.randrange(9))
        allowed = scoring.constrain(torch.zeros(1, 1, 8), torch.tensor(prefix).long().view(1, 1, len(prefix)))
        assert [not forbidding(scoring, prefix, t) for t in range(3, 8)] == (allowed[0, 0, 3:] == 0).tolist()
