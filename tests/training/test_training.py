"""Whole runs, tiny, and what they leave behind."""

import csv
import math
import random
from pathlib import Path

import pytest
import sacrebleu
import torch
import yaml

from seq2lab import Translator
from seq2lab.cli.main import main
from seq2lab.data.batching import pad
from seq2lab.training.callbacks.beam_search import BeamSearchValidation
from tiny import TINY_DATA, TINY_RUN, result, train
from wandb_records import read_run


def lines(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def column(run, name):
    return [float(row[name]) for row in csv.DictReader(lines(run / "metrics.csv")) if row[name]]


def weights(run):
    return Translator.load(run, "cpu").model.network.state_dict()


def write_corpus(prefix, count, seed):
    """Random strings of six letters, the same on both sides."""
    chance = random.Random(seed)
    text = "".join(" ".join(chance.choices("abcdef", k=chance.randint(4, 6))) + "\n" for _ in range(count))
    for language in ("de", "en"):
        prefix.with_suffix(f".{language}").write_text(text, encoding="utf-8")


def test_a_run_leaves_its_files_and_sacrebleus_scores(tiny_run):
    found = result(tiny_run)
    assert (found["steps"], found["synthetic"], found["format"]) == (60, True, 2)
    assert found["train_seconds"] > 0
    for split in ("valid", "test"):
        source, reference, hypothesis = (
            lines(tiny_run / f"{split}.{kind}") for kind in ("src", "ref", "hyp")
        )
        assert Translator.load(tiny_run, "cpu").translate(source) == hypothesis
        assert found[split]["bleu"] == sacrebleu.corpus_bleu(hypothesis, [reference]).score
        assert found[split]["chrf"] == sacrebleu.corpus_chrf(hypothesis, [reference]).score
    assert len(list((tiny_run / "snapshots").iterdir())) == len(column(tiny_run, "val/bleu")) == 3


def test_the_best_model_is_chosen_by_bleu_and_then_by_loss(tmp_path, monkeypatch):
    bleus, losses = iter([10, 30, 30, 30, 20]), iter([5, 4, 3, 3.5, 1])
    validate = BeamSearchValidation.on_validation_epoch_end

    def scripted(self, *given):
        validate(self, *given)
        self.scores |= {"bleu": next(bleus), "loss": next(losses)}

    monkeypatch.setattr(BeamSearchValidation, "on_validation_epoch_end", scripted)
    run = train(tmp_path / "run", "trainer.max_steps=5", "trainer.val_check_interval=1")
    assert result(run)["best_step"] == 3
    best, third = run / "model/weights.safetensors", run / "snapshots/step-00000003.safetensors"
    assert best.read_bytes() == third.read_bytes()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    train("~/run")
    assert result(tmp_path / "run")["steps"] == 4


def test_a_locked_metrics_file_catches_up(tmp_path, monkeypatch, capsys):
    locked, opened = iter([True]), Path.open

    def open_unless_locked(path, mode="r", *rest, **options):
        if path.name == "metrics.csv" and mode == "a" and next(locked, False):
            raise PermissionError
        return opened(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    assert len(column(train(tmp_path / "run", "trainer.log_every_n_steps=1"), "train/loss")) == 4
    assert "is locked" in capsys.readouterr().err


def test_validation_perplexity_is_that_of_the_references_without_smoothing(tiny_run):
    translator = Translator.load(tiny_run, "cpu")
    network, log_probs = translator.model.network, []
    for source, reference in zip(lines(tiny_run / "valid.src"), lines(tiny_run / "valid.ref"), strict=True):
        target = translator.tensor(translator.model.target_tokenizer.encode([reference]))
        features, _ = network(translator.tensor(translator.encode([source])), target)
        log_probs += network.output(features).gather(2, target[..., None]).flatten().tolist()
    logged = column(tiny_run, "val/perplexity")[result(tiny_run)["best_step"] // 20 - 1]
    assert logged == pytest.approx(math.exp(-sum(log_probs) / len(log_probs)), rel=1e-4)


def test_a_run_ends_with_its_score_three_samples_and_the_next_command(tmp_path, capsys, recwarn):
    run = train(tmp_path / "my run=中文")
    printed = capsys.readouterr()
    assert f"Test BLEU {result(run)['test']['bleu']:.2f}" in printed.out
    assert "synthetic" in printed.out
    assert result(run)["test"]["signature"] in printed.out
    assert printed.out.count("  translation ") == 3
    assert "seq2lab translate " in printed.out.splitlines()[-1]
    assert not [each for each in recwarn if each.category is UserWarning]


def test_a_source_equal_to_the_target_trains_as_an_autoencoder(tmp_path):
    write_corpus(tmp_path / "letters", 1500, seed=0)
    data = ["data=files", f"data.train={tmp_path / 'letters'}", "data.source_lang=en", "data.target_lang=en"]
    options = ["model.hidden_size=32", "model.dropout=0", "trainer.batch_size=32", "optimizer.lr=0.01"]
    run = train(tmp_path / "run", "tokenizer=word", "trainer.max_steps=450", *options, data=data)
    assert lines(run / "test.src") == lines(run / "test.ref")
    assert result(run)["test"]["bleu"] > 90
    assert max(column(run, "val/bleu")) == pytest.approx(result(run)["valid"]["bleu"], abs=0.01)


def test_accumulated_batches_give_the_step_of_one_large_batch(tmp_path):
    common = ["model.dropout=0", "trainer.log_every_n_steps=1"]
    whole = train(tmp_path / "whole", *common, "trainer.batch_size=12")
    parts = train(tmp_path / "parts", *common, "trainer.batch_size=4", "trainer.accumulate_grad_batches=3")
    for name in ("train/loss", "train/gradient_norm"):
        assert column(parts, name) == pytest.approx(column(whole, name), rel=1e-3)


def test_a_token_weighs_the_same_in_a_batch_of_short_sentences_as_in_one_of_long(tmp_path):
    pairs = [("a", "x"), ("b", "x y z x y z x")]  # 2 and 8 tokens with the end token, so 5 in a mean step
    corpus, held_out = tmp_path / "two.tsv", tmp_path / "one.tsv"
    corpus.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    held_out.write_text("a b\tx y z x\n", encoding="utf-8")
    data = ["data=files", f"data.train={corpus}", f"data.valid={held_out}", f"data.test={held_out}"]
    data += ["data.source_lang=en", "data.target_lang=fr", "tokenizer=word"]
    still = ["optimizer.lr=1e-12", "model.dropout=0", "loss.label_smoothing=0", "trainer.log_every_n_steps=1"]
    run = train(tmp_path / "run", *still, "trainer.batch_size=1", "trainer.max_steps=2", data=data)
    model, expected = Translator.load(run, "cpu").model, []
    for source, target in pairs:
        rows = model.source_tokenizer.encode([source]), model.target_tokenizer.encode([target])
        loss = model.network.loss(*(torch.from_numpy(pad(row)) for row in rows)).total
        gradients = torch.autograd.grad(loss / 5, list(model.network.parameters()))
        expected.append(float(torch.cat([each.flatten() for each in gradients]).norm()))
    assert sorted(column(run, "train/gradient_norm")) == pytest.approx(sorted(expected), rel=1e-3)


def test_the_seed_moves_the_weights_but_not_the_test_set(tmp_path):
    first, again, other = (
        train(tmp_path / str(place), f"seed={seed}") for place, seed in enumerate((1, 1, 2))
    )
    torch.testing.assert_close(weights(first), weights(again), rtol=0, atol=0)
    assert not torch.equal(weights(first)["output.project.bias"], weights(other)["output.project.bias"])
    assert result(first)["corpus_hash"] == result(other)["corpus_hash"]


def test_its_config_repeats_a_run(tmp_path, monkeypatch):
    first = train(tmp_path / "first", "loss.scheduled_sampling=0.5", "trainer.precision=bf16-mixed")
    monkeypatch.chdir(tmp_path)
    main(["train", "--config-path", first.name, "--config-name", "config", "hydra.run.dir=again"])
    torch.testing.assert_close(weights(first), weights(tmp_path / "again"), rtol=0, atol=0)


def test_training_stops_when_patience_runs_out(tmp_path):
    # At this rate no weight moves, so only the first validation is progress.
    options = ["optimizer.lr=1e-30", "trainer.val_check_interval=1", "trainer.patience=2"]
    found = result(train(tmp_path / "run", "trainer.max_steps=50", *options))
    assert (found["steps"], found["best_step"]) == (3, 1)


def test_a_sweep_leaves_a_wandb_run_for_each_job(tmp_path, capsys):
    tiny = [each for each in TINY_RUN if not each.startswith(("logger", "validation"))]
    options = ["validation.maps=1", "trainer.val_check_interval=2", f"hydra.sweep.dir={tmp_path / 'study'}"]
    main(["train", "sweep=attention", "seed=1", *TINY_DATA, *tiny, *options])
    assert "wandb sync " in capsys.readouterr().out.splitlines()[-1]
    folders = [tmp_path / "study" / str(job) for job in range(4)]
    runs = [read_run(folder) for folder in folders]
    assert len({run.id for run in runs}) == 4
    for attention, folder, run in zip(("none", "dot", "general", "concat"), folders, runs, strict=True):
        assert (run.name, run.group, run.exit_code) == (f"attention={attention} seed=1", "study", 0)
        assert run.config["model"]["attention"]["name"] == attention
        assert run.config["model"] == yaml.safe_load((folder / "config.yaml").read_bytes())["model"]
        assert "synthetic" in run.tags
        for name in ("val/bleu", "val/chrf", "train/loss", "train/gradient_norm", "train/tokens_per_second"):
            assert dict(run.curve(name)) == pytest.approx(
                dict(zip((2, 4), column(folder, name), strict=True)), rel=1e-4
            )
        table = run.tables[-1]
        assert {row[0] for row in table["data"]} == set(lines(folder / "valid.src"))
        assert (
            len(run.images) == len(list(folder.glob("attention/*.png"))) == (0 if attention == "none" else 2)
        )
        assert run.summary["test/bleu"] == result(folder)["test"]["bleu"]


def test_the_output_starts_from_the_target_frequencies_and_embeddings_learn_faster(tmp_path):
    corpus = tmp_path / "skewed.tsv"
    corpus.write_text("".join(f"w{number}\tx x x y\n" for number in range(106)), encoding="utf-8")
    data = ["data=files", f"data.train={corpus}", "data.source_lang=en", "data.target_lang=fr"]
    options = ["tokenizer=word", "data.held_out_size=3", "trainer.max_steps=1", "optimizer.weight_decay=0"]
    before, after = (
        train(tmp_path / rate, *options, f"optimizer.lr={rate}", data=data) for rate in ("1e-12", "0.01")
    )
    shares = weights(before)["output.project.bias"].exp().topk(3).values
    assert shares.tolist() == pytest.approx([3 / 5, 1 / 5, 1 / 5], abs=0.01)  # x, then y and the end token
    # Adam's first step moves a weight by the learning rate.
    moved = {name: float((weights(after)[name] - old).abs().max()) for name, old in weights(before).items()}
    assert moved["decoder.bridge.weight"] == pytest.approx(0.01, rel=0.01)
    assert moved["encoder.embedding.weight"] == pytest.approx(0.03, rel=0.01)


def test_a_wrong_code_for_chinese_is_refused_before_training(tmp_path):
    corpus = tmp_path / "cats.tsv"
    rows = (f"I have {n} cats.\t我家里一共有{n}只很可爱的小猫。\n" for n in range(40))
    corpus.write_text("".join(rows), encoding="utf-8")
    data = ["data=files", f"data.train={corpus}", "data.source_lang=en", "data.target_lang=cn"]
    with pytest.raises(SystemExit, match=r"data\.target_lang"):
        train(tmp_path / "run", data=data)
