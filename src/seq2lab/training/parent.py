"""The model that init_from names, and what a run must know of it and of its own corpus."""

import re
from dataclasses import replace

import numpy as np

from seq2lab.config.schema import RunPlan
from seq2lab.data.lines import clean
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.spelling import describe_unspelt
from seq2lab.data.tokenizer import SourceEncoding
from seq2lab.errors import UserError
from seq2lab.inference.pretrained_settings import Languages
from seq2lab.inference.store import Model, load_model
from seq2lab.metrics.caveats import PRETRAINING
from seq2lab.runs.trained_on import Inherited


def load_parent(plan: RunPlan) -> Model:
    """A pretrained one gets the corpus's language tokens or prefix."""
    languages = Languages(*plan.corpus.languages, plan.corpus.source_prefix, plan.corpus.task.kind)
    try:
        return load_model(str(plan.init_from), languages=languages if plan.pretrained else None)
    except UserError as error:
        message = re.sub(r"--(source|target)-(lang|prefix)", r"data.\1_\2", str(error))
        if len({each.languages for each in plan.corpus.members.values()}) > 1 and "_lang" in message:
            message = (
                "This model has one pair of language tokens at a time. Mix corpora of one language pair."
            )
        raise UserError(message) from None


def corpus_for(plan: RunPlan, parent: Model | None, inherited: Inherited) -> Prepared:
    """Under the parent's vocabulary, unless the plan asks for a new one."""
    tokenizers = parent.tokenizers if parent and plan.init_vocabulary == "parent" else None
    return prepare(plan.corpus, plan.tokenizer, tokenizers, inherited.hashes)


def with_parent_notes(corpus: Prepared, plan: RunPlan, inherited: Inherited) -> Prepared:
    """Add to the report and the counts what the model has trained on, and what it cannot spell."""
    lines = [
        f"The model of init_from has trained on {count:,} of the {len(corpus.sets[name]):,} pairs in {name}, "
        "or on a side of them, so the score there is too high."
        for name, count in corpus.seen_earlier.items()
        if count
    ]
    if plan.pretrained:
        lines.append(PRETRAINING.format(f"held-out {plan.corpus.task.source_noun}"))
    elif not inherited.complete:
        lines.append(
            "It is unknown whether the model of init_from has trained on the validation or test sentences: "
            "it, or a model before it, has no trained_on.npz in its run folder."
        )
    lines += describe_unspelt(corpus.counts.get("unspelt", {}))
    counts = {"seen_earlier": corpus.seen_earlier, "seen_earlier_is_complete": inherited.complete}
    return replace(corpus, report=corpus.report + lines, counts=corpus.counts | counts)


def refuse_beyond_positions(corpus: Prepared, plan: RunPlan) -> None:
    held_out = [pair for pairs in corpus.sets.values() for pair in pairs]
    encodings = SourceEncoding(plan.corpus.max_source_tokens), SourceEncoding()
    for side, training in enumerate((corpus.train_source, corpus.train_target)):
        if not (tokenizer := corpus.tokenizers[side]) or not (most := tokenizer.max_tokens):
            continue
        rows = encodings[side].rows(tokenizer, [clean(str(pair[side])) for pair in held_out])
        trained, scored = np.sum(training.lengths > most), sum(len(row) > most for row in rows)
        remedy = "Remove them. A lower data.max_length drops those in training."
        if plan.corpus.task.has_long_sources and side == 0:
            remedy = f"Set data.max_source_tokens={most}."
        if trained or scored:
            name = ("sources", "targets")[side]
            raise UserError(
                f"The model of init_from has positions for {most:,} tokens. Of the {name}, "
                f"{trained:,} in training and {scored:,} for validation or the test have more. {remedy}"
            )
