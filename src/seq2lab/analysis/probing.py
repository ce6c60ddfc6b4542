"""Whether a model's attention explains its outputs: the record that `seq2lab probe --json` prints.

A figure is a ratio of two sums over the output tokens, with a 95% interval from a bootstrap over the sources.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.perturbations import REPLACEMENTS, Forced, Head
from seq2lab.core.progress import Progress, progress
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.inference.maps import LabelledWeights
from seq2lab.inference.translator import Translator
from seq2lab.metrics.significance import TRIALS, resampled_sums
from seq2lab.report.sources import described

Record = dict[str, Any]

FORMAT = 1
DONORS, GRADIENTS = 16, 4  # for each source: others that give substitutes, and steps that get a gradient
RANKING_PASSES, HEADS_SHOWN = 400, 6
FIGURES = {  # the unit and the label of each
    "erase_heaviest": ("nats", "Loss from erasing the {} with the most weight"),
    "erase_random": ("nats", "Loss from erasing a random other {}"),
    "erase_control": ("nats", "Loss from erasing the heaviest {} of a random step (control)"),
    "erase_best": ("nats", "Loss from erasing the {} that matters most"),
    "faithfulness": ("share", "Faithfulness: (most weight − control) / (matters most − control)"),
    "moving": ("share", "Weight that moves: a step's distance from the mean of all steps"),
    "uniform": ("share", "Output tokens that stay under uniform weights"),
    "permuted": ("share", "Output tokens that stay under permuted weights"),
    "without_greatest": ("share", "Output tokens that stay without the greatest weight"),
    "gradient": ("share", "Steps at which gradient × input peaks where the weights do"),
}
FEWEST, FAITHFUL, PARTLY, MOVING, STAYING = 20, 2 / 3, 1 / 3, 0.15, 0.9
RULES = (
    f"Attention is faithful if the 95% intervals put faithfulness above {FAITHFUL:.0%}, the weight that "
    f"moves above {MOVING:.0%}, and the tokens that stay under uniform weights below {STAYING:.0%}. If one "
    f"lies on the other side it is unfaithful, except that a faithfulness of {PARTLY:.0%} or more is partly "
    f"faithful. A verdict needs {FEWEST} different sources."
)


@torch.no_grad()
@weights_reused()
@torch.backends.cudnn.flags(enabled=False)  # cuDNN's recurrent layers have gradients only in training
def probe(translator: Translator, texts: Iterable[str], **which: Any) -> Record:
    """Question the map that `attention_map` shows, on the model's own outputs. `which` chooses another."""
    translator.require_float32("A probe")
    model, task, random = translator.model, translator.task, np.random.default_rng(0)
    if translator.stepper is not model.network:
        raise UserError("An ensemble has no one attention to probe. Probe its members one at a time.")
    lines = model.source.normalise(texts)
    if not (items := [*dict.fromkeys(filter(None, lines))]):  # a repeat is no new evidence
        raise UserError(f"There is nothing to probe. Give it some {task.source_noun}s.")
    if not (first := translator.attention_map(items[0], [], **which)):
        raise UserError("This model has no attention to probe. seq2lab explain shows its search.")
    translator.warn_of_several_sentences(lines, notices := Notices())
    translator.note_what_is_unread(lines, notices)
    notices.report()
    counted = partial(progress, unit="lines")
    with Progress("Searching", len(items), "lines") as searching:
        found = translator.search(items, split_sentences=False, progress=searching.update, notices=Notices())
    cases, maps = [], []
    for item, [output] in counted(zip(items, found, strict=True), "Mapping", len(items)):
        shown = translator.attention_map(item, output.tokens, **first.choice._asdict())
        assert shown
        maps.append(shown)
        source, target = translator.collate(translator.encode([item])), translator.tensor([output.tokens])
        cases.append(Forced(model, source, target, len(model.source.view(item))))
    heads, ranking = cases[0].heads(), Counter[Head]()
    ways = REPLACEMENTS if any(kind == "cross" for kind, *_ in heads) else ()
    heads = [head for head in heads if (*head[:2], 1) in heads]  # a lone one is the whole attention
    sample = cases[: RANKING_PASSES // len(heads) + 1] if heads else []
    for case in counted(sample, "Ranking heads"):
        ranking.update(dict(zip(heads, (-case.changed(heads, random)[:, 0].sum(1)).tolist(), strict=True)))
    changes = [*ways, *(head for head, _ in ranking.most_common(HEADS_SHOWN))]

    sums, sentences = [], []
    for item, shown, case in counted(zip(items, maps, cases, strict=True), "Probing", len(items)):
        others = [cases[n].source for n in random.permutation(len(cases))[:DONORS] if cases[n] is not case]
        tokens, own = _measure(case, shown, others or [case.source], changes, random)
        sums.append(own)
        sentences.append({"line": lines.index(item) + 1, "source": item, "tokens": tokens})
    figures = _figures(sums, part := "token" if task.reads_text else "cell")
    verdict, answer = judge(figures, len(items), task.source_noun, part)
    notes = [RULES, "A loss is the fall in log-probability of a token of the model's own output, in nats."]
    if heads:
        notes.append(f"Of {len(heads)} heads, these cost the most on the first {len(sample)} lines.")
    if not ways:
        notes.append("This attention has a softmax of its own, so its weights could not be replaced.")
    record = {"format": FORMAT, "verdict": verdict, "answer": answer, "figures": figures, "notes": notes}
    record |= described(task, model.spec.source_lang, model.spec.target_lang)
    record |= {"map": first.choice._asdict(), "map_label": str(first.choice) or "its only map"}
    return record | {"synthetic": model.spec.synthetic, "sentences": sentences}


def _measure(
    case: Forced, shown: LabelledWeights, others: list[Any], changes: list[str | Head], random: Any
) -> tuple[list[Record], Record]:
    """What each output token rests on, and this source's numerator and denominator of each figure."""
    weights = torch.nn.functional.normalize(torch.from_numpy(shown.weights), p=1)  # local ones sum to less
    top, count, sums = weights.argmax(1), len(weights), {}
    (log_probs, likeliest), *changed = case.changed(["nothing", *changes], random)
    losses = log_probs[:, None] - case.erased(others, random)  # [T,S]
    for change, (own, picked) in zip(changes, changed, strict=True):
        if isinstance(change, str):
            sums[change] = (picked == likeliest).sum(), count
        else:
            kind, layer, head = change
            sums[f"{kind} attention, layer {layer + 1}, head {head + 1}"] = (log_probs - own).sum(), count
    # The control has the same tokens at the wrong steps. So a map gains nothing by resting on a token whose
    # erasure upsets every step, such as a full stop.
    heaviest, control, best = losses[:, top].trace(), losses[:, top].mean(1).sum(), losses.amax(1).sum()
    steps = random.permutation(count)[:GRADIENTS].tolist()
    peaks = case.gradient_times_input(steps).max(1)
    has_gradient = peaks.values > 0  # a sparse output that is certain has none
    middles = [(row == row.max()).nonzero().median() for row in losses]  # of a span, or of neighbours
    tokens = [
        {"token": token, "heaviest": shown.source[j], "matters_most": shown.source[most]}
        | {"loss": float(row.max()), "missed": float(row.max() - row[j])}
        for token, j, most, row in zip(shown.target, top, middles, losses, strict=True)
    ]
    return tokens, sums | {
        "erase_heaviest": (heaviest, count),
        "erase_random": ((losses.sum() - heaviest) / max(1, case.length - 1), count),
        "erase_control": (control, count),
        "erase_best": (best, count),
        "faithfulness": (heaviest - control, best - control + 1e-6),
        "moving": ((weights - weights.mean(0)).abs().sum() / 2, count),
        "gradient": ((peaks.indices == top[steps])[has_gradient].sum(), has_gradient.sum()),
    }


def _figures(sums: Sequence[Record], part: str) -> Record:
    """Those that could be measured. A name that is not in FIGURES is a head's."""
    names = [name for name in FIGURES | sums[0] if name in sums[0] and any(each[name][1] for each in sums)]
    rows = np.array([[[*map(float, each[name])] for each in sums] for name in names])  # [figures,sources,2]
    totals, figures = np.concatenate([rows.sum(1)[None], resampled_sums(rows, TRIALS)]), {}
    for name, (value, *drawn) in zip(names, (totals[..., 0] / totals[..., 1].clip(1e-6)).T, strict=True):
        unit, label = FIGURES.get(name, ("nats", f"Loss from switching off {name}"))
        low, high = np.quantile(drawn, [0.025, 0.975])
        figures[name] = {"label": label.format(part), "unit": unit, "value": value, "low": low, "high": high}
    return figures


def judge(figures: Record, sources: int, noun: str, part: str) -> tuple[str, str]:
    """The verdict and its reason. `noun` is what a source is called, and `part` one of its positions."""
    faithfulness, moving, too_few = figures["faithfulness"], figures["moving"], f"too few {noun}s to say"
    staying = figures.get("uniform", {"low": 0, "high": 0})  # weights that cannot be replaced pass
    if sources < FEWEST:
        return too_few, f"A verdict needs at least {FEWEST} different {noun}s, and 200 are better."
    if moving["high"] < MOVING:
        return "unfaithful", "The map is nearly the same at every step, so it explains none of them."
    if faithfulness["high"] < FAITHFUL and faithfulness["value"] < PARTLY:
        return "unfaithful", f"The map misleads: the output rests on other {part}s than the heaviest."
    if staying["low"] > STAYING:
        return "unfaithful", "The model hardly needs its weights: it writes much the same under uniform ones."
    if faithfulness["high"] < FAITHFUL:
        return "partly faithful", f"The map often points at the {part} that matters, but often misses it."
    if faithfulness["low"] > FAITHFUL and moving["low"] > MOVING and staying["high"] < STAYING:
        return "faithful", f"The {part} with the most weight is mostly the one that the output rests on."
    return too_few, f"An interval includes the limit of its rule. More {noun}s will narrow it."
