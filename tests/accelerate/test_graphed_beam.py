"""The beam, captured once for a shape and replayed with other batches, against the eager beam."""

import random

import pytest
import torch
from every_part import EVERY_PART, PICTURES, SIZE, VOCAB, model_of
from torch import nn

from search_cases import assert_same
from seq2lab import Translator
from seq2lab.accelerate import fast_beam, speed_up, weights_reused
from seq2lab.accelerate.cuda.graphed_beam import GraphedBeam, report_eager
from seq2lab.cli.main import main
from seq2lab.core.registry import names
from seq2lab.models.attention import GeneralAttention
from seq2lab.models.decoders import Decoder
from seq2lab.search.beam import beam_search
from seq2lab.search.recombination import Recombination
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Ensemble
from tiny import sentences, train


def batches(count, device, encoder="gru", forced=False, **constraints):
    """Of different sizes, lengths and limits, which are all padded to one shape."""
    for seed in range(count):
        dice = random.Random(seed)
        lengths = [dice.randint(4, 7) for _ in range(dice.randint(3, 4))]
        source = sentences(lengths, VOCAB, seed)
        if encoder in PICTURES:
            source = torch.rand(len(lengths), *PICTURES[encoder])
        limits = [dice.randint(15, 20), *(dice.randint(2, 20) for _ in lengths[1:])]
        if forced:
            constraints["prefixes"] = [
                [4, 4, 5, 4, 4][: 1 + seed + row] if row % 2 else [] for row in range(len(lengths))
            ]
        yield source.to(device), Scoring.create(limits, 1.5, device=device, **constraints)


@torch.inference_mode()
def assert_replays_equal_eager(stepper, beam, cases, *sizes, **options):
    for source, scoring in cases:
        expected = beam_search(stepper, source, scoring, *sizes, **options).hypotheses()
        with weights_reused():
            found = beam(source, scoring, *sizes, **options).hypotheses()
        for both in zip(found, expected, strict=True):
            assert_same(*both)


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    """A capture costs the tests more than a replay does, and so they get several replays for each."""
    monkeypatch.setattr("seq2lab.accelerate.cuda.graphed_beam.STEPS_BETWEEN_CHECKS", 2)


def test_the_cases_hold_every_built_in_part():
    for column, kind in enumerate(["encoder", "attention", "decoder", "output"]):
        assert {parts[column] for parts in EVERY_PART} == set(names(kind))


@pytest.mark.parametrize("parts", EVERY_PART, ids=lambda parts: "-".join(parts[:4]))
def test_one_graph_gives_the_eager_translations_of_other_batches(parts, graph_device):
    model = model_of(*parts, device=graph_device)
    speed_up(model)
    beam = fast_beam(model, [model], cuda_graphs=True)
    assert_replays_equal_eager(model, beam, batches(3, graph_device, parts[0], min_length=6), 3, 2)
    assert (beam.graphs.why_eager, len(beam.graphs)) == (None, 1) and beam.graphs.replays >= 4


@pytest.mark.parametrize("n", [1, 3])
def test_constraints_recombination_and_ensembles_are_replayed_too(n, graph_device):
    members = [model_of(*EVERY_PART[index], device=graph_device) for index in (1, 6)]
    stepper = Ensemble(members)
    beam = fast_beam(stepper, members, cuda_graphs=True)
    cases = batches(3, graph_device, forced=True, min_length=7, no_repeat_ngram=n)
    assert_replays_equal_eager(stepper, beam, cases, 3, 3, prune=Recombination(n))
    assert (beam.graphs.why_eager, len(beam.graphs)) == (None, 1) and beam.graphs.replays >= 4


def test_a_replay_reads_the_weights_as_they_are_now(graph_device):
    model = model_of(*EVERY_PART[0], device=graph_device)
    speed_up(model)
    beam = fast_beam(model, [model], cuda_graphs=True)
    for _ in range(2):
        assert_replays_equal_eager(model, beam, batches(2, graph_device, min_length=8), 2)
        for weight in model.parameters():
            weight.normal_(std=0.8)
    assert (beam.graphs.why_eager, len(beam.graphs)) == (None, 1)


class Sharpened(GeneralAttention):
    """A user's attention, whose scores are multiplied by `factor(self, scores)`."""

    def __init__(self, factor):
        super().__init__(query_size=SIZE, state_size=SIZE)
        self.factor, self.temperature = factor, 1.0

    def score(self, query, keys):
        scores = super().score(query, keys)
        return scores * self.factor(self, scores)


@pytest.mark.parametrize(
    ("factor", "why"),
    [
        (lambda self, scores: 3, None),
        (lambda self, scores: 3 if scores.isfinite().all() else 1, "reads a tensor's value"),
        (lambda self, scores: self.temperature, "Python state of Sharpened changes"),
    ],
)
def test_a_users_attention_is_replayed_or_runs_eagerly_with_one_line(factor, why, graph_device, caplog):
    model = model_of(*EVERY_PART[0])
    model.decoder.attention = Sharpened(factor)
    beam = fast_beam(model.to(graph_device), [model], cuda_graphs=True)
    for case in batches(3, graph_device, min_length=8):
        assert_replays_equal_eager(model, beam, [case], 2)
        if why and "state" in why:
            model.decoder.attention.temperature *= 4
    assert [why in line for line in caplog.messages] == ([True] if why else [])
    assert why or beam.graphs.replays


class History(tuple):
    def select(self, rows, sentences=None):
        return History([self[0][rows]])


class Averaging(Decoder):
    """A user's decoder, whose state is of a class of its own, and grows."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCAB, SIZE)

    def start(self, encoded):
        return History([encoded.summary[:, None]])

    def forward(self, tokens, state):
        history = torch.cat([state[0], self.embedding(tokens)], 1)
        return history.mean(1, keepdim=True), None, History([history])


def test_a_state_that_a_graph_cannot_hold_is_searched_eagerly(graph_device, caplog):
    model = model_of(*EVERY_PART[0])
    model.decoder = Averaging()
    beam = fast_beam(model.to(graph_device), [model], cuda_graphs=True)
    assert_replays_equal_eager(model, beam, batches(2, graph_device), 3)
    assert ["History" in line for line in caplog.messages] == [True]


def test_the_translator_replays_and_names_a_search_that_it_cannot(tiny_run, graph_device, caplog):
    report_eager.cache_clear()
    texts = ["The cat sleeps.", "", "A dog sees the cat."]
    eager, graphed = (Translator.load(tiny_run, str(graph_device), cuda_graphs=on) for on in (False, True))
    assert graphed.translate(texts, min_length=12) == eager.translate(texts, min_length=12)
    assert graphed.beam.graphs.replays
    for _ in range(2):
        graphed.translate(texts, search="sample")
    assert sum("eagerly" in line for line in caplog.messages) == 1 and "The sample search" in caplog.text


def test_validations_replay_the_graphs_of_the_first_with_new_weights(tmp_path, graph_device, monkeypatch):
    search, seen = GraphedBeam.__call__, []

    def checked(beam, *arguments, **options):
        found = search(beam, *arguments, **options)
        for both in zip(found.hypotheses(), beam.eager(*arguments, **options).hypotheses(), strict=True):
            assert_same(*both)
        seen.append((beam, len(beam.graphs), beam.graphs.replays, beam.graphs.why_eager))
        return found

    monkeypatch.setattr(GraphedBeam, "__call__", checked)
    chosen = ["trainer.val_check_interval=2", "optimizer.lr=0.05", "optimizer.warmup_steps=0"]
    train(tmp_path, "trainer.cuda_graphs=true", f"trainer.accelerator={graph_device}", *chosen)
    first, second, test = seen
    assert first[:2] == second[:2] == (first[0], 1) and second[2] > first[2]
    assert second[3] is test[3] is None


def test_the_option_says_when_there_is_no_gpu(tiny_run, tmp_path, capsys):
    (tmp_path / "in").write_text("The cat sleeps.\n", encoding="utf-8")
    command = ["translate", str(tiny_run), "--input", str(tmp_path / "in"), "--device", "cpu"]
    main(command)
    expected = capsys.readouterr().out
    main([*command, "--cuda-graphs"])
    found = capsys.readouterr()
    assert found.out == expected and found.err.count("CUDA graphs need an NVIDIA GPU") == 1
