"""Models whose state is more than a cell's, or whose maps do not sum to 1, under every search and command."""

import json

import pytest
import torch

from search_cases import VOCAB, alone, assert_same, greedy, list_all, log_probs_of
from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import EOS
from seq2lab.search.dispatch import run_search
from seq2lab.search.forced import force
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Ensemble
from tiny import network, sentences, train

MODELS = [
    ("transformer", "multihead", "transformer"),
    ("bigru", "local", "luong"),
    ("transformer", "coverage", "bahdanau"),
]
SOURCE, LIMITS = sentences([4, 1, 2], VOCAB), [5, 3, 4]


def random_network(parts):
    model = network(*parts, vocab=VOCAB, layers=2).requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.8)
    model.output.project.bias[EOS] -= 1.5
    return model


@pytest.fixture(params=MODELS, ids="-".join)
def model(request):
    return random_network(request.param)


def search(stepper, beam_size, **options):
    scoring = Scoring.create(LIMITS, 1)
    return run_search(
        stepper, SOURCE, scoring, Options(beam_size, 1, **options), lambda rows: list(map(str, rows))
    )


def test_a_beam_of_one_is_greedy_and_exact_search_finds_the_best_of_all(model):
    for row, ([first], [best]) in enumerate(
        zip(search(model, 1), search(model, 1, search="exact"), strict=True)
    ):
        [source] = alone(SOURCE, row)
        assert first.tokens == greedy(model, source, LIMITS[row])
        assert_same([best], list_all(model, source, LIMITS[row], 1)[:1])


@pytest.mark.parametrize(
    "options", [{}, {"recombine": 2}, {"search": "sample"}, {"search": "mbr", "samples": 4}], ids=str
)
def test_a_search_reports_the_log_probabilities_of_teacher_forcing(model, options):
    for row, found in enumerate(search(model, 3, n_best=2, **options)):
        expected = log_probs_of(model, alone(SOURCE, row)[0], [each.tokens for each in found])
        assert [each.log_prob for each in found] == pytest.approx(expected, abs=1e-3)


def test_different_architectures_make_an_ensemble():
    members = [random_network(parts) for parts in MODELS]
    found = [best for [best] in search(Ensemble(members), 3)]
    target = torch.from_numpy(pad([best.tokens for best in found]))
    for best, *rows in zip(found, *(force(member, SOURCE, target) for member in members), strict=True):
        log_probs = torch.tensor([[token.log_prob for token in row] for row in rows])
        assert best.log_prob == pytest.approx(float(log_probs.exp().mean(0).log().sum()), abs=1e-3)


@pytest.mark.parametrize(
    ("overrides", "sums_to_one"),
    [
        (["model/encoder=transformer", "model/decoder=transformer", "loss.scheduled_sampling=0.5"], True),
        (["model/attention=local", "model.attention.window=2", "model.reverse_source=true"], False),
    ],
    ids=["transformer", "local"],
)
def test_a_run_draws_its_maps_and_serves_the_commands(tmp_path, capsys, overrides, sums_to_one):
    run = train(tmp_path / "run", *overrides, "validation.maps=1")
    assert list(run.glob("attention/*.png"))
    sums = Translator.load(run, "cpu").attention_map("The cat sees a dog.", [300, 301]).weights.sum(1)
    assert sums == pytest.approx(1, abs=1e-4) if sums_to_one else 0 < sums.min() <= sums.max() < 1

    (tmp_path / "src").write_text("The cat sees a dog.\nHello.\n", encoding="utf-8")
    (tmp_path / "ref").write_text("Le chat voit un chien.\nBonjour.\n", encoding="utf-8")
    given = [str(run), "--input", str(tmp_path / "src"), "--device", "cpu"]
    capsys.readouterr()
    main(["align", *given, "--reference", str(tmp_path / "ref")])
    assert len(capsys.readouterr().out.splitlines()) == 2
    main(["diagnose", *given, "--reference", str(tmp_path / "ref"), "--budget", "20", "--json"])
    assert len(json.loads(capsys.readouterr().out)["sentences"]) == 2
    main(["explain", *given, "--html", str(tmp_path / "page.html"), "--beam-size", "2"])
    assert "NaN" not in (tmp_path / "page.html").read_text(encoding="utf-8")
