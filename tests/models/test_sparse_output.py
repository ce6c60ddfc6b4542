"""Sparse outputs: their loss against the `entmax` package's, and searches among tokens of no probability."""

import json
import math

import entmax
import pytest
import torch

import seq2lab
import tiny
from interruptions import refusal, rows, train
from search_cases import VOCAB, alone, assert_same, list_all, log_probs_of
from seq2lab.cli.main import main
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.inference.store import load_model, save_model
from seq2lab.models.normalisers import FIRST_RANKED
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import IMPOSSIBLE, Scoring
from tiny import network, result, sentences

SPARSE = {"output": {"name": "entmax15"}}
SOURCE, LIMITS = sentences([4, 1, 2], VOCAB), [5, 3, 4]


def random_network(seed):
    model = network(vocab=VOCAB, seed=seed, model=SPARSE).requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=1.2)
    model.output.project.bias.copy_(torch.tensor([-30, 0, -30, 0, 0, 0]))
    return model


@pytest.mark.parametrize("vocab", [12, 9 * FIRST_RANKED])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_loss_and_its_gradient_equal_the_authors(vocab, smoothing):
    layer = network(vocab=vocab, model=SPARSE).output.double()
    features, target = 4 * torch.randn(3, 4, 8, dtype=torch.float64), sentences([3, 1, 2], vocab)
    total, unsmoothed = layer.loss(features, None, None, target, smoothing)
    logits, tokens = layer.project(features)[target != PAD], target[target != PAD]
    own = entmax.entmax15_loss(logits, tokens).sum()
    each_token = torch.arange(vocab).repeat(len(tokens))
    uniform = entmax.entmax15_loss(logits.repeat_interleave(vocab, 0), each_token).sum() / vocab
    expected = (1 - smoothing) * own + smoothing * uniform
    torch.testing.assert_close((total, unsmoothed), (expected, own))
    torch.testing.assert_close(
        *(torch.autograd.grad(each, layer.project.weight) for each in (total, expected))
    )
    torch.testing.assert_close(layer(features).exp()[target != PAD], entmax.entmax15(logits))


@pytest.mark.parametrize("penalty", [0, 1])
def test_exact_search_equals_brute_force(penalty):
    among_zeros = 0
    for model in map(random_network, range(8)):
        found = run_search(model, SOURCE, Scoring.create(LIMITS, penalty), Options(1, 1, search="exact"), str)
        for row, [best] in enumerate(found):
            every = list_all(model, alone(SOURCE, row)[0], LIMITS[row], penalty)
            assert best.proven and (best.log_prob <= IMPOSSIBLE) == (every[0].log_prob == -math.inf)
            if best.log_prob > IMPOSSIBLE:
                assert_same([best], every[:1])
                among_zeros += every[-1].log_prob == -math.inf
    assert among_zeros > 5


@pytest.mark.parametrize("search", ["beam", "sample", "mbr", "exact"])
@pytest.mark.parametrize(
    "rules", [{}, {"min_length": 2}, {"no_repeat_ngram": 1}, {"prefixes": [[4, 4]] * 3}], ids=str
)
def test_every_search_gives_an_output_and_marks_one_of_no_probability(search, rules):
    options, marked = Options(3, 1, search=search), set()
    for seed in range(4):
        model = random_network(seed)
        model.output.project.bias[EOS] = [-30, 0, 30, 1][seed]
        found = run_search(
            model, SOURCE, Scoring.create(LIMITS, 1, **rules), options, lambda rows: [*map(str, rows)]
        )
        for row, [best] in enumerate(found):
            [true] = log_probs_of(model, alone(SOURCE, row)[0], [best.tokens])
            marked.add(is_marked := best.log_prob <= IMPOSSIBLE)
            if not is_marked:
                assert best.log_prob == pytest.approx(true, abs=1e-3)
                assert len(best.tokens) >= rules.get("min_length", 0)
    assert marked == {True, False}


def test_it_keeps_the_contract():
    seq2lab.check("output", "entmax15")


def test_a_run_has_no_perplexity_and_its_commands_say_what_has_no_probability(tmp_path, capsys, caplog):
    quickly = "optimizer.lr=0.05", "trainer.max_steps=20", "trainer.log_every_n_steps=20"
    run = train(tmp_path / "run", "model/output=entmax15", *quickly, "+trainer.limit_val_batches=1")
    logged = {key for row in rows(run) for key, value in row.items() if value}
    assert "val/loss" in logged and not {"val/perplexity", "train/perplexity"} & logged
    assert 0 < result(run)["valid_loss"] < 20

    model = load_model(run)
    model.network.output.project.bias.data[model.target_tokenizer.encode(["un"])[0]] = -1000
    save_model(model, run / "model")
    (tmp_path / "src").write_text((run / "test.src").read_text("utf-8"), "utf-8")
    (tmp_path / "ref").write_text("deux un deux deux\n" * 3, "utf-8")
    given = [str(run), "--input", str(tmp_path / "src"), "--reference", str(tmp_path / "ref")]
    capsys.readouterr()
    main(["score", *given, "--json"])
    assert [json.loads(line)["log_prob"] for line in capsys.readouterr().out.splitlines()] == [None] * 3
    main(["diagnose", *given, "--budget", "20", "--json", "--html", str(tmp_path / "diagnosis.html")])
    assert "gives the reference no probability" in capsys.readouterr().out
    main(["explain", *given[:3], "--html", str(tmp_path / "page.html")])
    [output] = seq2lab.Translator.load(run, "cpu").translate(["one"], prefix="un")
    assert output.startswith("un") and "no probability" in caplog.text + capsys.readouterr().err


def test_fine_tuning_smooths_no_labels_unless_asked(tmp_path):
    parent = tiny.train(tmp_path / "parent", "model/output=entmax15")
    for smoothing, asked in ((0.0, []), (0.1, ["loss.label_smoothing=0.1"])):
        run = tiny.train(tmp_path / str(smoothing), f"init_from={parent}", *asked)
        assert f"label_smoothing: {smoothing}" in (run / "config.yaml").read_text(encoding="utf-8")


def test_r_drop_is_refused(tmp_path):
    assert "infinite" in refusal(train, tmp_path / "run", "model/output=entmax15", "loss.consistency=1")
