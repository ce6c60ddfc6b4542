"""A model's translations of, and loss on, a validation or test set, with the work shared among the ranks."""

from collections.abc import Sequence

import torch

from seq2lab.accelerate import weights_reused
from seq2lab.data.batching import batches_by_length
from seq2lab.data.lines import clean
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import Pair
from seq2lab.training.team import Team
from seq2lab.translator import BATCH_SIZE, Translation, Translator

LOSS_BATCH_TOKENS = 2000


def translate_all(
    translator: Translator, pairs: Sequence[Pair], team: Team, whole_lines: bool = False
) -> list[Translation]:
    """Each pair's translation, in order. The shares are not padded to one size, so none counts twice."""
    sources = [pair.source for pair in pairs[team.rank :: team.size]]
    # The notices are never reported: a model in training would raise them at every validation.
    found = translator.search(sources, split_sentences=False if whole_lines else None, notices=Notices())
    shares = team.gather([translations[0] for translations in found])
    return [shares[place % team.size][place // team.size] for place in range(len(pairs))]


@torch.inference_mode()
def mean_loss(translator: Translator, pairs: Sequence[Pair], team: Team) -> float:
    """-log p for each reference token, without smoothing or sampling."""
    mine = pairs[team.rank :: team.size]
    sources = translator.encode([pair.source for pair in mine])
    targets = translator.model.target_tokenizer.encode([clean(pair.target) for pair in mine])
    cost = translator.model.source.cost
    lengths = [max(cost(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    nll = 0.0
    with weights_reused():
        for batch in batches_by_length(lengths, BATCH_SIZE, LOSS_BATCH_TOKENS):
            source = translator.collate([sources[row] for row in batch])
            target = translator.tensor([targets[row] for row in batch])
            nll += float(translator.model.network.loss(source, target).nll)
    shares = team.gather((nll, sum(len(target) + 1 for target in targets)))
    return sum(part for part, _ in shares) / sum(tokens for _, tokens in shares)
