"""Which real runs `compare` takes for seeds of one experiment, and what it says of the others."""

import random
import shutil

import numpy as np
import pytest
import torch

from interruptions import STORED, refusal, resume, signalled, train
from seq2lab.analysis.comparison import compare
from seq2lab.data.batching import BatchPlan
from seq2lab.models.embedding import Embedding
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import read_identity
from seq2lab.training import start
from seq2lab.training.behaviour import measure_behaviour
from seq2lab.training.module import Seq2SeqModule
from tiny import result


def sizes(*folders, **options):
    return {group["label"]: group["n"] for group in compare(folders, **options)["groups"]}


def notes(*folders):
    return " ".join(compare(folders)["notes"])


def wrap(patch, owner, name, change):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda self, argument: change(original(self, argument)))


def negate_the_loss(patch):
    wrap(patch, Seq2SeqModule, "training_step", lambda outputs: outputs | {"loss": -outputs["loss"]})


def add_a_small_term(patch):
    patch.setattr(
        Embedding, "loss_terms", lambda _, batch: {"mine": 1e-4 * batch.features[..., 0]}, raising=False
    )


EDITS = {
    "loss": negate_the_loss,
    "term": add_a_small_term,
    "network": lambda patch: wrap(patch, Embedding, "forward", lambda vectors: 1.001 * vectors),
    "clamp": lambda patch: wrap(patch, Embedding, "forward", lambda vectors: vectors.clamp(-10, 10)),
    "dropout": lambda patch: patch.setattr(torch.nn.Dropout, "forward", lambda _, x: x),
    "batches": lambda patch: patch.setattr("seq2lab.data.batching.POOL_BATCHES", 1),
    "order": lambda patch: wrap(patch, BatchPlan, "_plan", lambda batches: batches[::-1]),
    "hook": lambda patch: patch.setattr(
        Seq2SeqModule, "on_after_backward", lambda self: self.network.encoder.zero_grad()
    ),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A run, and the arguments with which its behaviour was measured."""
    given = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            start, "measure_behaviour", lambda *each: given.extend(each) or measure_behaviour(*each)
        )
        return train(tmp_path_factory.mktemp("base") / "run"), given


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_changes_the_behaviour(base, edit, monkeypatch):
    EDITS[edit](monkeypatch)
    stored = read_identity(RunFolder(base[0])).stages[0].behaviour
    assert measure_behaviour(*base[1]) != pytest.approx(stored, rel=1e-7)


def test_an_identity_of_format_1_is_that_of_todays_run(base, tmp_path):
    """If this fails, the default network trains otherwise, and users' runs no longer pool with new ones."""
    stored = shutil.copytree(base[0], tmp_path / "stored")
    shutil.copy(STORED / "identity-1" / "identity.json", stored)
    assert [job["status"] for job in compare([base[0], stored])["left_out"]] == ["duplicate"]
    (stored / "identity.json").write_text('{"format": 1, "seed": 1, "stages": [], "facts": {}}')
    assert "identity.json is damaged: its stages" in refusal(resume, stored)


def test_measuring_leaves_no_trace(base):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, torch.get_default_dtype(), torch.get_num_threads()

    before = state()
    measure_behaviour(*base[1])
    assert state() == before


def test_seeds_pool_across_rewritten_code_fast_paths_and_monitors(base, tmp_path, monkeypatch):
    wrap(monkeypatch, Embedding, "forward", lambda vectors: vectors / 3 * 3)
    monkeypatch.setenv("SEQ2LAB_PLAIN", "all")
    other = train(tmp_path / "other", "seed=2", "callbacks=lr_monitor", "+trainer.profiler=simple")
    assert (list(sizes(base[0], other).values()), notes(base[0], other)) == ([2], "")
    assert result(other)["model_code"] == result(base[0])["model_code"]


def test_a_negated_loss_is_no_seed_and_no_duplicate(base, tmp_path, monkeypatch):
    negate_the_loss(monkeypatch)
    runs = base[0], train(tmp_path / "same seed"), train(tmp_path / "other seed", "seed=2")
    assert list(sizes(*runs).values()) == [1, 2]
    assert "code that computes different things" in notes(*runs)
    assert list(sizes(runs[0], runs[2], pool_code=True).values()) == [2]


def test_a_run_resumed_under_other_code_is_pooled_with_neither(base, tmp_path, monkeypatch, capsys):
    with signalled(2):
        train(tmp_path / "run", "seed=2")
    negate_the_loss(monkeypatch)
    runs = base[0], resume(tmp_path / "run"), train(tmp_path / "edited", "seed=3")
    assert "will differ from an unbroken one" in capsys.readouterr().err
    before, both, after = (result(run)["model_code"] for run in runs)
    assert (both, list(sizes(*runs).values())) == (f"{before}+{after}", [1, 1, 1])


def test_a_rate_that_was_changed_on_the_way_counts_even_if_it_was_set_back(base, tmp_path, capsys):
    run = tmp_path / "run"
    with signalled(1):
        train(run, "seed=2")
    harmless = shutil.copytree(run, tmp_path / "harmless")
    with signalled(2):
        resume(run, "optimizer.lr=0.5")
    resume(run, "optimizer.lr=0.002")
    assert "code" not in capsys.readouterr().err
    assert list(sizes(base[0], run))[1].endswith("(lr=0.002 until step 1, lr=0.5 until step 2)")
    assert "optimizer.lr from 0.002 to 0.5 at step 1; optimizer.lr from 0.5 to 0.002" in notes(base[0], run)

    resume(harmless, "trainer.batch_size=4", "trainer.accumulate_grad_batches=2", "validation.samples=1")
    resume(harmless, "optimizer.lr=0.5")  # it has finished, so no step is taken at this rate
    assert list(sizes(base[0], harmless).values()) == [2]


def test_a_fine_tuned_run_is_known_by_its_model_and_not_by_the_path(base, tmp_path):
    model = shutil.copytree(base[0] / "model", tmp_path / "model")
    first = train(tmp_path / "first", f"init_from={model}")
    elsewhere = train(
        tmp_path / "elsewhere", f"init_from={shutil.copytree(model, tmp_path / 'copy')}", "seed=2"
    )
    shutil.copytree(first / "model", model, dirs_exist_ok=True)
    replaced = train(tmp_path / "replaced", f"init_from={model}", "seed=3")
    assert list(sizes(first, elsewhere, replaced).values()) == [2, 1]
    assert "fine-tuned from different models" in notes(first, elsewhere, replaced)


def test_only_a_run_with_the_same_weights_is_a_duplicate(base, tmp_path, monkeypatch):
    again = train(tmp_path / "again")
    original = Seq2Seq.loss

    def negated_in_float32(self, *arguments):  # an edit that measuring cannot see
        loss = original(self, *arguments)
        return loss._replace(total=loss.total * (1 if loss.total.dtype == torch.float64 else -1))

    monkeypatch.setattr(Seq2Seq, "loss", negated_in_float32)
    record = compare([base[0], again, train(tmp_path / "unseen")])
    assert [job["folder"] for job in record["left_out"]] == [str(again)]
    assert len(record["groups"]) == 2 and "same settings and seed, but other weights" in record["notes"][0]


def test_code_that_cannot_be_measured_trains_but_is_not_pooled(tmp_path, monkeypatch, capsys):
    wrap(monkeypatch, Embedding, "forward", lambda x: x @ torch.from_numpy(np.eye(16, dtype=np.float32)))
    runs = [train(tmp_path / str(seed), f"seed={seed}") for seed in (1, 2)]
    assert "only under --pool-code" in capsys.readouterr().err
    assert (list(sizes(*runs).values()), list(sizes(*runs, pool_code=True).values())) == ([1, 1], [2])


@pytest.mark.parametrize(
    ("overrides", "labels"),
    [
        ("callbacks=ema", ["callbacks.ema=none", "callbacks.ema=EMAWeightAveraging"]),
        ("optimizer=sgd", ["optimizer=adamw", "optimizer=sgd"]),
        ("optimizer=sgd optimizer.momentum=0.5", ["optimizer=adamw", "optimizer=sgd momentum=0.5"]),
        ("scheduler=plateau", ["scheduler=linear", "scheduler=plateau"]),
        ("+trainer.overfit_batches=1", ["overfit_batches=unset", "overfit_batches=1"]),
    ],
)
def test_what_changes_the_weights_makes_a_variant_with_a_short_label(base, tmp_path, overrides, labels):
    assert list(sizes(base[0], train(tmp_path / "run", *overrides.split()))) == labels
