"""Translating a validation or test set, with the work shared among the ranks."""

from collections.abc import Iterable, Sequence

from seq2lab.data.kinds import Task
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import Pair
from seq2lab.training.distributed import gather, rank, world_size
from seq2lab.translator import Translation, Translator


def translate_all(translator: Translator, pairs: Iterable[Pair], whole_lines: bool) -> dict[str, Translation]:
    """The translation of each distinct source. The shares are not padded to one size."""
    ranks = world_size()
    distinct = list(dict.fromkeys(pair.source for pair in pairs))
    sources = distinct[rank() :: ranks]
    # The notices are never reported: a model in training would raise them at every validation.
    found = translator.search(sources, split_sentences=False if whole_lines else None, notices=Notices())
    shares = gather([translations[0] for translations in found])
    return {source: shares[index % ranks][index // ranks] for index, source in enumerate(distinct)}


def mean_loss(translator: Translator, pairs: Sequence[Pair]) -> float:
    """The negative log-likelihood of a reference token, as val/loss."""
    own = pairs[rank() :: world_size()]
    scored = translator.score([pair.source for pair in own], [pair.target for pair in own], notices=Notices())
    sums = gather((sum(each.log_prob for each in scored), sum(len(each.tokens) for each in scored)))
    return -sum(log_prob for log_prob, _ in sums) / sum(tokens for _, tokens in sums)


def spread_by_length(pairs: Sequence[Pair], count: int, task: Task) -> list[int]:
    """The indices of up to `count` pairs, from short to long (pictures by caption): the same every time."""
    lengths = [len(pair.source if task.reads_text else pair.target) for pair in pairs]
    order = sorted(range(len(pairs)), key=lengths.__getitem__)
    return list(dict.fromkeys(order[int((number + 0.5) / count * len(order))] for number in range(count)))
