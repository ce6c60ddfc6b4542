"""What every part must do, tried on tiny random networks. `check` says which rule a part breaks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from inspect import isfunction
from typing import Any
from unittest.mock import Mock, patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.core.registry import lookup, name_of
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.errors import UserError
from seq2lab.models.build import build_network, can_use, settings_of
from seq2lab.models.decoders import Decoder
from seq2lab.models.encoders import Encoded, Encoder
from seq2lab.models.interventions import recording
from seq2lab.models.output import OutputLayer
from seq2lab.models.picture_encoders import PatternEncoder, PictureEncoder
from seq2lab.models.seq2seq import Seq2Seq, shift_right
from seq2lab.search.beam import beam_search
from seq2lab.search.scoring import Scoring
from seq2lab.settings import construct, keywords_of

VOCAB = 12
SOURCE = torch.tensor([[4, 9, 6, 11, 5, EOS], [7, EOS, PAD, PAD, PAD, PAD], [10, 8, 4, EOS, PAD, PAD]])
TARGET = torch.tensor([[8, 5, EOS, PAD, PAD], [11, 4, 9, 7, EOS], [6, 10, 5, EOS, PAD]])
OTHER_TARGET = torch.tensor([[7, 7, 10, 4, EOS], [5, 8, 6, 11, EOS], [9, 4, 11, 8, EOS]])
# For the settings that follow a shorthand in training.
SMALL = {"hidden_size": 16, "attention_size": 16, "embedding_size": 16, "layers": 2, "dropout": 0.1}


def check(kind: str, part: str | type, /, **settings: Any) -> None:
    """Raise a UserError if `part`, a registered name or a class, breaks a rule for its kind."""
    name = part if isinstance(part, str) else name_of(kind, part)
    cls, preset = lookup(kind, name)
    try:
        if kind == "metric":
            _check_metric(partial(construct, cls, settings, "metric", **preset))
            return
        base = {"encoder": Encoder, "decoder": Decoder, "output": OutputLayer}.get(kind, torch.nn.Module)
        _require(issubclass(cls, base), f"It must be a subclass of seq2lab.{base.__name__}.")
        for spec in _specs(kind, name, settings):
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                torch.default_generator.manual_seed(0)
                check_network(build_network(spec, VOCAB, VOCAB))
    except UserError as error:
        raise UserError(f"The {kind} {name!r} fails its check. {error}") from None


def _specs(kind: str, name: str, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The part among built-in partners: with each of these decoders and attentions that suits it."""
    pairs = [("bahdanau", "concat"), ("luong", "coverage"), ("transformer", "multihead"), ("plain", "none")]
    choices = [
        {"encoder": "bilstm", "decoder": decoder, "attention": attention, "output": "softmax", kind: name}
        for decoder, attention in pairs
    ]
    fitting = [each for each in choices if can_use(each["decoder"], each["attention"])]
    for choice in fitting[:2] or choices[:1]:  # if none fits, the builder says why
        spec = {}
        for group, option in choice.items():
            required = [key for key, each in settings_of(group, option).items() if each.default is each.empty]
            spec[group] = {"name": option} | {key: SMALL[key] for key in required if key in SMALL}
        spec[kind] |= settings
        tied = "tie_embeddings" in keywords_of(lookup("output", choice["output"]).cls)
        yield spec | {"embedding_size": SMALL["embedding_size"], "tie_embeddings": tied}


def check_network(network: Seq2Seq) -> None:
    """All the checks, on a network with vocabularies of VOCAB tokens. The last one trains it."""
    if isinstance(pictures := network.encoder, PictureEncoder):
        network.encoder = PatternEncoder(pictures)
        cells = network.encoder(SOURCE).mask.shape[1]
        _require(
            cells == pictures.grid**2,
            f"It gives {cells} states, but its maps need one for each cell of its grid.",
        )
    network.eval()
    with torch.no_grad():
        _check_encoder(network.encoder)
        _check_teacher_forcing(network)
        _check_stepwise_decoding(network)
        _check_padding_in_training(network)
    _check_terms(network)
    _check_overrides(network)
    _check_gradients(network)
    _check_learning(network)


def _check_encoder(encoder: Encoder) -> None:
    encoded = encoder(SOURCE)
    _require(isinstance(encoded, Encoded), "The encoder must return seq2lab.Encoded(states, mask, summary).")
    states, mask, summary = encoded
    _require(
        mask.dtype == torch.bool
        and (states.shape, summary.shape) == ((*mask.shape, encoder.size), (len(SOURCE), encoder.size)),
        "The encoder must give states [B,S,size], a boolean mask [B,S] and a summary [B,size].",
    )
    for row, (source, _) in enumerate(_unpadded()):
        alone = encoder(source)
        leak = "Padding or another sentence of the batch changes the encoder's"
        _require(_close(states[row, mask[row]], alone.states[alone.mask]), f"{leak} states.")
        _require(_close(summary[row], alone.summary[0]), f"{leak} summary.")


def _check_teacher_forcing(network: Seq2Seq) -> None:
    source = pad(SOURCE, (0, 2), value=PAD)
    log_probs, weights = _forced(network, source, TARGET)
    _require(log_probs.shape == (*TARGET.shape, VOCAB), "The output layer must give a tensor [B,Q,V].")
    _require(_close(log_probs.exp().sum(-1), torch.ones(TARGET.shape)), "The probabilities do not sum to 1.")
    if weights is not None:
        _require(weights.min() >= 0, "An attention weight is negative.")
        _require(not (weights * ~network.encoder(source).mask[:, None]).any(), "Padding gets attention.")
    changed, _ = _forced(network, source, torch.cat([TARGET[:, :2], OTHER_TARGET[:, 2:]], 1))
    _require(_close(changed[:, :3], log_probs[:, :3]), "It looks ahead: a later token changes a prediction.")
    for row, (source, target) in enumerate(_unpadded()):
        _require(
            _close(log_probs[row, : target.shape[1]], _forced(network, source, target)[0][0]),
            "Padding or another sentence of the batch changes a prediction.",
        )


def _check_stepwise_decoding(network: Seq2Seq) -> None:
    expected, _ = _forced(network, SOURCE, TARGET)
    # As in a search, each sentence has two rows, and they swap at every step.
    state = network.select(network.start(SOURCE), torch.tensor([0, 0, 1, 1, 2, 2]))
    inputs, states = torch.stack([shift_right(TARGET), shift_right(OTHER_TARGET)], 1), []
    for step in range(TARGET.shape[1]):
        log_probs, state = network.step(inputs[..., step].roll(step, 1).flatten(), state)
        _require(
            _close(log_probs[step % 2 :: 2], expected[:, step]),
            "Decoding step by step differs from teacher forcing. Keep all that a step needs in the state.",
        )
        states.append(state := network.select(state, torch.tensor([1, 0, 3, 2, 5, 4])))
    # Exact search comes back to an earlier state, and every search drops the sentences that are done.
    state = network.select(states[1], torch.tensor([4, 2]), sentences=torch.tensor([2, 1]))
    _require(
        _close(network.step(TARGET[[2, 1], 1], state)[0], expected[[2, 1], 2]),
        "A search cannot go on from an earlier state with fewer sentences. Never change a state in place.",
    )


def _check_padding_in_training(network: Seq2Seq) -> None:
    for module in network.modules():
        module.training = "Dropout" not in type(module).__name__
    padded = pad(SOURCE, (0, 2), value=PAD), pad(TARGET, (0, 2), value=PAD)
    first, again, wider = (
        _forced(network, source, target)[0][target != PAD]
        for source, target in [(SOURCE, TARGET), (SOURCE, TARGET), padded]
    )
    network.eval()
    if _close(first, again):  # otherwise the part draws random numbers of its own, which hide a leak
        _require(
            _close(wider, first),
            "Padding changes a prediction in training. BatchNorm does this; use LayerNorm instead.",
        )


def _check_terms(network: Seq2Seq) -> None:
    encoded = network.encoder(SOURCE)
    with recording(network) as record:
        features, weights, _ = network.decoder(shift_right(TARGET), network.decoder.start(encoded))
    terms = network.terms(SOURCE, encoded, TARGET, features, weights, record)
    alone = [network.loss(source, target).terms for source, target in _unpadded()] if terms else []
    for name, term in terms.items():
        _require(term.isfinite(), f"The loss term {name!r} is not finite.")
        _require(term.requires_grad, f"The loss term {name!r} has no gradient, so it changes no weight.")
        _require(
            _close(term, sum(each[name] for each in alone)),
            f"The loss term {name!r} counts padding, or depends on the batch. Use the masks.",
        )


@torch.no_grad()
def _check_overrides(network: Seq2Seq) -> None:
    spies: dict[tuple[type, str], list[Mock]] = {}
    with ExitStack() as stack:
        for module in network.modules():
            for name in _overrides(type(module)):
                spy = stack.enter_context(patch.object(module, name, wraps=getattr(module, name)))
                spies.setdefault((type(module), name), []).append(spy)
        network.output.init_bias_from_counts(torch.ones(VOCAB))
        network.loss(SOURCE, TARGET, smoothing=0.1)
        network.loss(SOURCE, TARGET, consistency=1.0)
        network.step(TARGET[:, 0], network.start(SOURCE))
    for (cls, name), own in spies.items():
        _require(
            any(spy.called for spy in own),
            f"{cls.__name__}.{name} never runs, so it changes nothing. Call it, or override what does run.",
        )


def _overrides(cls: type) -> list[str]:
    """The methods of a user's class that replace those with which seq2lab trains and searches."""
    ours = [base for base in cls.__mro__ if _is_ours(base)]
    methods = {name for base in ours for name, member in vars(base).items() if isfunction(member)}
    return sorted(name for name in methods - {"__init__", "copied_share"} if not _is_ours(getattr(cls, name)))


def _is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("seq2lab.")


def _check_gradients(network: Seq2Seq) -> None:
    weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    plain = network.loss(SOURCE, TARGET, smoothing=0.1).total
    expected = torch.autograd.grad(plain, list(weights.values()), allow_unused=True)
    for name, gradient in zip(weights, expected, strict=True):
        _require(gradient is not None, f"The parameter {name} takes no part in the loss.")
        _require(gradient.isfinite().all(), f"The gradient of {name} is not finite.")
    speed_up(network)
    with weights_reused():
        fast = network.loss(SOURCE, TARGET, smoothing=0.1).total
    found = torch.autograd.grad(fast, list(weights.values()))
    _require(
        _close(fast, plain) and all(map(_close, found, expected)),
        "The fast paths change the loss or a gradient. Turn them off with SEQ2LAB_PLAIN=all.",
    )


def _check_learning(network: Seq2Seq) -> None:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02, fused=True)
    for _ in range(300):
        loss = network.loss(SOURCE, TARGET)
        if loss.nll < 0.5:  # each target is then more likely than all other sentences together
            break
        optimizer.zero_grad()
        loss.total.backward()
        optimizer.step()
    with torch.no_grad():
        found = beam_search(network, SOURCE, Scoring.create([7, 7, 7]), beam_size=2).hypotheses()
    targets = [row[: row.index(EOS)] for row in TARGET.tolist()]
    _require([best.tokens for (best,) in found] == targets, "It cannot learn three pairs by heart.")


def _check_metric(new_metric: Callable[..., Any]) -> None:
    hypotheses = ["the cat sat on a mat today", "", "a dog barks", "good night"]
    references = [
        ("the cat sat on a rug today",),
        ("hello",),
        ("one dog barks", "a dog barks"),
        ("good day",),
    ]
    metric = new_metric(references=references, language="en", tokenizer=None)
    rows = np.asarray(metric.statistics(hypotheses, references))
    _require(rows.ndim == 2 and len(rows) == 4, "`statistics` must give a row for each example: [N,k].")
    _require(np.isfinite(rows).all(), "`statistics` must give finite numbers, also for an empty hypothesis.")
    score = metric.score(rows.sum(0))
    _require(np.ndim(score) == 0 and np.isfinite(score), "`score` must give one finite number.")
    for index, row in enumerate(rows):
        alone = metric.statistics(hypotheses[index : index + 1], references[index : index + 1])
        _require(
            np.allclose(alone, row), "An example's statistics depend on the others, so they do not add up."
        )
    perfect = metric.score(np.sum(metric.statistics([each[0] for each in references], references), 0))
    _require(perfect != score, "It scores wrong hypotheses as it scores the references themselves.")
    _require(max(abs(perfect), abs(score)) > 1, "`score` must be times 100.")


def _forced(network: Seq2Seq, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor | None]:
    features, weights = network(source, target)
    _require(features.shape == (*target.shape, network.decoder.size), "The features must be [N,T,size].")
    return network.output(features, weights, source), weights


def _unpadded() -> list[tuple[Tensor, ...]]:
    """Each pair as a batch of its own."""
    return [tuple(row[None, row != PAD] for row in pair) for pair in zip(SOURCE, TARGET, strict=True)]


def _close(found: Tensor, expected: Any) -> bool:
    return found.shape == expected.shape and torch.allclose(found, expected, atol=2e-4, rtol=1e-4)


def _require(holds: Any, broken: str) -> None:
    if not holds:
        raise UserError(broken)
