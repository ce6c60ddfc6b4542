"""Lightning's callbacks, loggers and flags, chosen on the command line, each have their effect."""

import csv
import json
import random
import signal
from contextlib import suppress

import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from interruptions import (
    AWKWARD,
    Crash,
    at_step,
    checkpoint,
    outcome,
    refusal,
    resume,
    rows,
    signalled,
    train,
)
from seq2lab.models.attention import ConcatAttention
from seq2lab.runs.result import objective
from seq2lab.training.callbacks.progress import Throughput
from tiny import result
from tiny import train as tiny_train
from wandb_records import read_run

STOCK = "lightning.pytorch.callbacks"
HOOKS = "+callbacks.hooks._target_=probes.Hooks"
LOGS = "+callbacks.logs._target_=probes.Logs"
STILL = "optimizer.lr=1e-30"  # no weight moves, so only the first validation is progress


def curve(run, name):
    return {int(row["step"]): float(row[name]) for row in rows(run) if row[name]}


def seen(run, hook):
    return [each[1:] for each in checkpoint(run)["callbacks"]["Hooks"]["seen"] if each[0] == hook]


def test_hooks_fire_at_each_pass_and_see_the_validation_scores(tmp_path):
    run = train(tmp_path / "run", *AWKWARD, HOOKS)  # 40 pairs, 8 a step
    assert seen(run, "epoch_start") == [[0, 0], [1, 5], [2, 10]]
    assert seen(run, "epoch_end") == [[0, 5], [1, 10], [2, 12]]
    assert [index for _, _, index, *_ in seen(run, "batch")] == [*range(10), *range(10), *range(4)]
    scores = {step: json.loads(text) for _, step, text in seen(run, "validation")}
    for name in ("val/loss", "val/perplexity", "val/bleu", "val/chrf"):
        assert {step: each[name] for step, each in scores.items()} == pytest.approx(
            curve(run, name), rel=1e-5
        )
    assert list(scores) == [4, 8, 12]


def test_a_method_that_a_callback_replaces_is_trained_with(tmp_path, monkeypatch):
    def replace_score(*_):
        original = ConcatAttention.score
        monkeypatch.setattr(ConcatAttention, "score", lambda *given: 0 * original(*given))

    def note_gradients(_, trainer, module):
        [attention] = (each for each in module.modules() if isinstance(each, ConcatAttention))
        learns.append(any(each.grad is not None and each.grad.any() for each in attention.parameters()))

    learns = []
    monkeypatch.setattr(Throughput, "on_train_start", replace_score)
    monkeypatch.setattr(Throughput, "on_after_backward", note_gradients)
    train(tmp_path / "run", "trainer.max_steps=2")
    assert learns == [False, False]


def test_the_model_is_the_moving_average_of_the_weights(tmp_path):
    weights = "+callbacks.weights._target_=probes.Weights"
    run = train(tmp_path / "run", "callbacks=ema", "callbacks.ema.decay=0.7", weights, "optimizer.lr=0.05")
    average, *later = checkpoint(run)["callbacks"]["Weights"]["biases"]
    for bias in later:
        average = 0.7 * average + 0.3 * bias
    stored = safetensors.torch.load_file(run / "model/weights.safetensors")["output.project.bias"]
    torch.testing.assert_close(stored, average)
    assert (stored - later[-1]).abs().max() > 0.01
    assert curve(run, "val/chrf")[4] == pytest.approx(result(run)["valid"]["chrf"], rel=1e-5)


def test_early_stopping_ends_the_run_for_good_unless_it_is_changed(tmp_path):
    stop = [f"+callbacks.stop.{each}" for each in (f"_target_={STOCK}.EarlyStopping", "monitor=val/chrf")]
    settings = [STILL, "trainer.max_steps=30", "trainer.val_check_interval=2", "+callbacks.stop.patience=2"]
    run = train(tmp_path / "run", *stop, *settings)
    assert result(run)["steps"] == 6
    assert result(resume(run))["steps"] == 6
    assert result(resume(run, "trainer.max_steps=40"))["steps"] == 8


def test_model_checkpoint_keeps_the_highest_score_beside_the_runs_own_files(tmp_path):
    keep = [f"+callbacks.keep.{each}" for each in (f"_target_={STOCK}.ModelCheckpoint", "monitor=val/chrf")]
    run = train(tmp_path / "run", *AWKWARD, *keep)
    scores = curve(run, "val/chrf")
    best = max(scores, key=scores.get)
    assert scores[best] > min(scores.values())
    assert [path.name for path in (run / "checkpoints").iterdir()] == [
        f"epoch={(best - 1) // 5}-step={best}.ckpt"
    ]
    assert checkpoint(run)["global_step"] == 12


def test_model_checkpoint_without_a_monitor_saves_after_each_epoch(tmp_path):
    keep = [f"+callbacks.keep.{each}" for each in (f"_target_={STOCK}.ModelCheckpoint", "save_top_k=-1")]
    run = train(tmp_path / "run", *AWKWARD, *keep)
    names = sorted(path.stem for path in (run / "checkpoints").iterdir())
    assert names == ["epoch=0-step=5", "epoch=1-step=10", "epoch=2-step=12"]


def test_a_run_that_a_callback_stops_between_validations_is_validated_there(tmp_path, capsys):
    stop = "+callbacks.stop._target_=probes.StopsAfterAnEpoch"
    run = train(tmp_path / "run", *AWKWARD, stop, "callbacks=ema", "trainer.val_check_interval=8")
    assert "max_epochs is 3." in capsys.readouterr().out
    assert curve(run, "val/chrf") == {5: pytest.approx(result(run)["valid"]["chrf"], rel=1e-5)}
    assert result(resume(run, stop))["best_step"] == 5


def test_min_steps_outlasts_patience_also_in_a_resumed_run(tmp_path):
    with signalled(7):
        train(
            tmp_path / "run",
            *AWKWARD,
            STILL,
            "trainer.val_check_interval=2",
            "trainer.patience=1",
            "+trainer.min_steps=9",
        )
    assert result(resume(tmp_path / "run"))["steps"] == 9


def test_the_learning_rate_monitor_logs_each_group(tmp_path):
    run = train(tmp_path / "run", "callbacks=lr_monitor", "trainer.log_every_n_steps=1")
    rates = list(curve(run, "train/learning_rate").values())
    assert list(curve(run, "lr-AdamW/matrices").values()) == rates == [0.002, 0.002, 0.002, 0.001]
    assert list(curve(run, "lr-AdamW/embeddings").values()) == pytest.approx([3 * rate for rate in rates])


@pytest.mark.parametrize("logger", ["wandb", "tensorboard", "custom"])
def test_self_log_reaches_metrics_csv_and_each_logger(logger, tmp_path):
    options = {
        "wandb": ["logger.mode=offline"],
        "tensorboard": ["validation.maps=1"],
        "custom": ["+logger._target_=lightning.pytorch.loggers.CSVLogger", f"+logger.save_dir={tmp_path}"],
    }
    run = train(tmp_path / "run", *AWKWARD, LOGS, f"logger={logger}", *options[logger])
    assert curve(run, "mine/step, doubled") == {step: 2 * step for step in (3, 4, 6, 8, 9, 12)}
    assert curve(run, "mine/epoch") == {5: 0, 10: 1, 12: 2}
    gaps = curve(run, "mine/gap")
    assert gaps[12] == pytest.approx(curve(run, "val/chrf")[12] - curve(run, "val/bleu")[12], abs=1e-3)
    if logger == "wandb":
        assert dict(read_run(run).curve("mine/gap")) == pytest.approx(gaps, rel=1e-5)
    elif logger == "tensorboard":
        events = EventAccumulator(str(run / "tensorboard")).Reload()
        assert {each.step: each.value for each in events.Scalars("mine/gap")} == pytest.approx(gaps, rel=1e-5)
        assert [each.step for each in events.Images("val/attention/1")] == [4, 8, 12]
    else:
        with next(tmp_path.glob("lightning_logs/*/metrics.csv")).open(encoding="utf-8") as file:
            theirs = [float(row["mine/gap"]) for row in csv.DictReader(file) if row["mine/gap"]]
        assert theirs == pytest.approx(list(gaps.values()), rel=1e-5)


def test_fast_dev_run_runs_one_batch_of_each_loop_and_leaves_nothing(tmp_path, capsys):
    train(tmp_path / "run", "+trainer.fast_dev_run=true", "trainer.accumulate_grad_batches=2", "logger=wandb")
    assert "Step 1 of" in (said := capsys.readouterr().err) and "Nothing was saved" in said
    assert not (tmp_path / "run").exists()


def test_the_profiler_reports_the_training_step(tmp_path, capfd, caplog):
    train(tmp_path / "run", "+trainer.profiler=simple")
    assert "SingleDeviceStrategy.training_step" in capfd.readouterr().err + caplog.text


@pytest.mark.parametrize(("flag", "repeats"), [("overfit_batches", True), ("limit_train_batches", False)])
def test_an_epoch_of_two_batches(flag, repeats, tmp_path):
    run = train(
        tmp_path / "run", f"+trainer.{flag}=2", "trainer.max_steps=null", "trainer.max_epochs=3", HOOKS
    )
    targets = [total for _, _, _, total, *_ in seen(run, "batch")]
    assert len(targets) == 6 and (targets == targets[:2] * 3) == repeats
    assert (result(run)["steps"], result(run)["epochs"]) == (6, 3)


def test_a_score_on_some_batches_says_so_and_the_result_has_the_whole_set(tmp_path, capsys):
    data = ["data=phrasebook", "data.train_size=100", "data.held_out_size=40", "+trainer.limit_val_batches=1"]
    run = tiny_train(tmp_path / "run", HOOKS, "+trainer.num_sanity_val_steps=2", data=data)
    assert "on 32 of 40 lines" in capsys.readouterr().err
    assert seen(run, "validation_batch") == [[0, 0, 32], [0, 4, 32]]
    assert len((run / "valid.hyp").read_bytes().splitlines()) == 40
    assert [path.name for path in (run / "snapshots").iterdir()] == ["step-00000004.safetensors"]


def test_clipping_by_value_bounds_each_weights_move(tmp_path):
    plain = ["optimizer=sgd", "trainer.max_steps=1", "trainer.gradient_clip_val=0.001"]
    runs = [
        train(tmp_path / rate, *plain, "+trainer.gradient_clip_algorithm=value", f"optimizer.lr={rate}")
        for rate in ("1e-30", "1")
    ]
    before, after = (checkpoint(run)["state_dict"] for run in runs)
    moves = torch.cat([(after[name] - before[name]).flatten() for name in before])
    assert moves.abs().max() == pytest.approx(0.001, rel=1e-2) and moves.norm() > 0.01


def test_the_best_model_by_bleu_by_chrf_and_by_loss(tmp_path):
    wild = [
        *AWKWARD,
        "optimizer.lr=0.3",
        "scheduler=constant",
        "trainer.val_check_interval=1",
        "trainer.patience=null",
    ]
    chosen = set()
    for name, pick in (("chrf", max), ("loss", min)):
        run = train(tmp_path / name, *wild, f"validation.select_by={name}", "validation.snapshots=12")
        scores = curve(run, f"val/{name}")
        step = result(run)["best_step"]
        assert scores[step] == pick(scores.values()) == curve(run, f"val/best_{name}")[12]
        assert objective(result(run)) == pytest.approx(scores[step], abs=1e-3)
        best = run / "model/weights.safetensors"
        assert best.read_bytes() == (run / f"snapshots/step-{step:08d}.safetensors").read_bytes()
        chosen.add(step)
    assert len(chosen) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            [f"+callbacks.x._target_={STOCK}.StochasticWeightAveraging", "+callbacks.x.swa_lrs=0.1"],
            "Stochastic",
        ),
        ([f"+callbacks.x._target_={STOCK}.LearningRateFinder"], "LearningRateFinder cannot work"),
        ([f"+callbacks.x._target_={STOCK}.EarlyStoping"], "callbacks.x._target_ cannot be"),
        ([f"+callbacks.x._target_={STOCK}.EarlyStopping"], "missing a required argument: 'monitor'"),
        ([f"+callbacks.x._target_={STOCK}.Timer", "+callbacks.x.duraton=1"], "callbacks.x.duration?"),
        (
            [
                f"+callbacks.x._target_={STOCK}.EarlyStopping",
                "+callbacks.x.monitor=val/loss",
                "+callbacks.x.check_on_train_epoch_end=true",
            ],
            "would read an old val/loss",
        ),
        ([f"+callbacks.x._target_={STOCK}.EarlyStopping", "+callbacks.x.monitor=val_loss"], "val/loss?"),
        (["+callbacks.x._target_=torch.nn.ReLU"], "no subclass of lightning.Callback"),
        (["+callbacks.x.patience=3"], "callbacks.x names no class"),
        (["+trainer.strategy=fsdp"], "trainer.strategy cannot be set"),
        (["+trainer.reload_dataloaders_every_n_epochs=1"], "resumes exactly"),
        (["+trainer.limit_val_batches=0"], "trainer.limit_val_batches cannot be 0"),
        (["+trainer.profilr=simple"], "trainer.profiler?"),
        (["+trainer.profiler=slow"], "Trainer refuses"),
        (["+callbacks.x._target_=probes.KeepsAnArray"], "cannot resume with KeepsAnArray"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_any_data_is_read(overrides, message, tmp_path):
    assert message in refusal(train, tmp_path / "run", f"data.train={__file__}", *overrides)
    assert not (tmp_path / "run").exists()


STATEFUL = {
    "ema and plateau": [
        "callbacks=ema",
        "optimizer=sgd",
        "scheduler=plateau",
        "scheduler.patience=0",
        "optimizer.lr=5",
    ],
    "a scheduler by epochs": [
        "scheduler=custom",
        "+scheduler._target_=torch.optim.lr_scheduler.ExponentialLR",
        "+scheduler.gamma=0.5",
        "scheduler.interval=epoch",
    ],
    "callbacks that set the rate and freeze weights": [
        "+callbacks.halve._target_=probes.HalvesTheRate",
        "+callbacks.freeze._target_=probes.FreezesTheEncoderAtFirst",
    ],
}


@pytest.mark.parametrize("name", STATEFUL)
def test_a_run_that_is_stopped_or_killed_at_every_step_ends_as_an_unbroken_one(name, tmp_path):
    """Epochs end at steps 5 and 10, and validations come at even steps, so the two also coincide."""
    own = [each for each in [HOOKS, *STATEFUL[name]] if "probes." in each]
    settings = [*AWKWARD, "trainer.val_check_interval=2", HOOKS, *STATEFUL[name]]
    unbroken, folder, dice = train(tmp_path / "unbroken", *settings), tmp_path / "run", random.Random(name)
    assert len(set(curve(unbroken, "train/learning_rate").values())) > 2

    def crash():
        raise Crash

    with signalled(1):
        train(folder, *settings)
    for step in range(2, 12):
        if dice.random() < 0.4:
            with at_step(step, crash), suppress(Crash):
                resume(folder, *own)
        if checkpoint(folder)["global_step"] < step:
            with signalled(step, signal.SIGINT):
                resume(folder, *own)
    assert outcome(resume(folder, *own)) == outcome(unbroken)
    assert checkpoint(folder)["callbacks"]["Hooks"] == checkpoint(unbroken)["callbacks"]["Hooks"]


def test_resuming_names_a_callback_whose_state_was_not_saved(tmp_path, capsys):
    own = ["+callbacks.count._target_=probes.Counts", LOGS, HOOKS]
    with signalled(2):
        train(tmp_path / "run", *own)
    resume(tmp_path / "run", *own)
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines() if "state_dict" in line] == [
        "Counts"
    ]
