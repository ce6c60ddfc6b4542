"""Optimizers and schedules, against their equations and torch's own classes."""

import math

import pytest
import torch

from interruptions import checkpoint, refusal, resume, rows, signalled, train

EACH_STEP = ["trainer.max_steps=10", "trainer.log_every_n_steps=1", "optimizer.lr=0.01"]
TORCH = "+scheduler._target_=torch.optim.lr_scheduler"


def rates(run):
    return [float(row["train/learning_rate"]) for row in rows(run) if row["train/learning_rate"]]


@pytest.mark.parametrize(
    ("overrides", "shares"),  # a fifth of the run, two steps, is the warm-up
    [
        (["optimizer.decay_share=0.4"], [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]),
        (["scheduler=constant"], [0.5, *[1] * 9]),
        (["scheduler=constant", "optimizer.warmup_steps=0"], [1] * 10),
        (["scheduler=cosine"], [0.5, 1, *[(1 + math.cos(math.pi * step / 8)) / 2 for step in range(8)]]),
        (["scheduler=inverse_sqrt"], [0.5, *[math.sqrt(2 / step) for step in range(2, 11)]]),
        (
            ["scheduler=custom", f"{TORCH}.CosineAnnealingLR", "+scheduler.T_max=10"],
            [(1 + math.cos(math.pi * step / 10)) / 2 for step in range(10)],
        ),
        (
            [
                "scheduler=constant",
                "trainer.val_check_interval=4",
                "+callbacks.x._target_=probes.HalvesTheRate",
            ],
            [0.5, 1, 1, 1, *[0.5] * 4, 0.25, 0.25],
        ),
    ],
)
def test_the_rate_of_each_step(overrides, shares, tmp_path):
    run = train(tmp_path / "run", *EACH_STEP, *overrides)
    assert rates(run) == pytest.approx([0.01 * share for share in shares], rel=1e-5)


@pytest.mark.parametrize(
    "choice", [["scheduler=plateau"], ["scheduler=custom", f"{TORCH}.ReduceLROnPlateau"]]
)
def test_sgd_on_a_plateau_lowers_its_rate_as_torchs_scheduler_does(choice, tmp_path):
    settings = ["optimizer=sgd", "optimizer.lr=20", "trainer.val_check_interval=1", "trainer.patience=null"]
    settings += ["++scheduler.patience=0", "++scheduler.factor=0.5", "validation.select_by=chrf"]
    run = train(tmp_path / "run", *EACH_STEP, *settings, *choice)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=20)
    scheduler, expected = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, 0), []
    for score in (float(row["val/chrf"]) for row in rows(run) if row["val/chrf"]):
        expected.append(optimizer.param_groups[0]["lr"])
        scheduler.step(score)
    assert rates(run)[1:] == pytest.approx(expected[1:], rel=1e-5) and expected[-1] < 10


def test_a_step_of_sgd_is_the_rate_times_the_gradient(tmp_path):
    plain = ["optimizer=sgd", "trainer.max_steps=1", "trainer.gradient_clip_val=null"]
    runs = [train(tmp_path / rate, *plain, f"optimizer.lr={rate}") for rate in ("1e-30", "0.5")]
    before, after = (
        {each.data_ptr(): each for each in checkpoint(run)["state_dict"].values()} for run in runs
    )
    move = torch.cat(
        [(new - old).flatten() for old, new in zip(before.values(), after.values(), strict=True)]
    )
    assert float(move.norm()) == pytest.approx(0.5 * float(rows(runs[1])[0]["train/gradient_norm"]), rel=1e-3)


@pytest.mark.parametrize(
    ("overrides", "state", "rate"),
    [
        (["optimizer=adam"], "exp_avg_sq", 0.002),
        (["optimizer=adadelta"], "acc_delta", 1),
        (["optimizer=sgd", "optimizer.momentum=0.9"], "momentum_buffer", 1),
        (["optimizer=custom", "+optimizer._target_=torch.optim.RMSprop"], "square_avg", 0.01),
    ],
)
def test_each_optimizer_runs_at_its_own_default_rate(overrides, state, rate, tmp_path):
    run = train(tmp_path / "run", "scheduler=constant", *overrides)
    assert state in checkpoint(run)["optimizer_states"][0]["state"][0] and rates(run) == [rate]


def test_a_resumed_run_takes_its_new_settings(tmp_path):
    with signalled(5):
        train(tmp_path / "run", *EACH_STEP, "scheduler=constant")
    run = resume(tmp_path / "run", "optimizer.lr=0.03", "optimizer.betas=[0.5,0.6]")
    assert rates(run)[4:6] == [0.01, 0.03]
    assert {group["betas"] for group in checkpoint(run)["optimizer_states"][0]["param_groups"]} == {
        (0.5, 0.6)
    }


def test_a_rate_cannot_change_beneath_a_scheduler_that_has_stored_it(tmp_path):
    with signalled(2):
        train(tmp_path / "run", "scheduler=custom", f"{TORCH}.OneCycleLR", "+scheduler.max_lr=0.1")
    assert "its scheduler has stored" in refusal(resume, tmp_path / "run", "optimizer.lr=0.5")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["optimizer=sgd", "+optimizer.betas=[0.9,0.9]"], "SGD cannot use optimizer.betas"),
        (["scheduler=cosine", "+optimizer.decay_share=0.2"], "cannot use optimizer.decay_share"),
        (["+scheduler.gamma=0.5"], "scheduler=linear cannot use scheduler.gamma"),
        (["scheduler=plateau", "scheduler.mode=min"], "scheduler.mode must be max"),
        (["scheduler=plateau", "scheduler.factor=2"], "Factor should be"),
        (["optimizer=custom", "+optimizer._target_=torch.optim.LBFGS"], "LBFGS refuses"),
    ],
)
def test_a_setting_that_the_choice_cannot_use_is_refused(overrides, message, tmp_path):
    assert message in refusal(train, tmp_path / "run", f"data.train={__file__}", *overrides)
