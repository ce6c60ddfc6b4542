"""A stranger's run folder runs no code unless the user names it. The code here only makes a marker file."""

import shlex
import shutil
import sys

import pytest
import torch
import yaml

from interruptions import arguments, checkpoint, posix_only, refusal, resume, signalled, train
from seq2lab.cli.main import main
from seq2lab.config.user_code import naming_overrides
from seq2lab.runs.folder import RunFolder

MARKING = """
from pathlib import Path
from lightning import Callback
Path("imported").touch()
class Mark(Callback):
    def on_train_start(self, *_):
        Path("called").touch()
"""
MARK = {"_target_": "marking.Mark"}
STOCK = "lightning.pytorch.callbacks."


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "marking.py").write_text(MARKING, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("marking", None)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stranger") / "sweep"
    main(arguments("-m", "trainer.max_steps=1", f"hydra.sweep.dir={folder}"))
    return folder


def edited(folder, change):
    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    RunFolder(folder).write_config(config | change)
    return folder


def pasted(text):
    words = shlex.split(text.rpartition(" with: ")[2].splitlines()[0])
    return words[words.index("train") :]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"callbacks": {"x": MARK}}, "marking.Mark"),
        ({"callbacks": {"x": {"_target_": f"{STOCK}WeightAveraging", "avg_fn": [MARK]}}}, "marking.Mark"),
        ({"optimizer": MARK}, "marking.Mark"),
        ({"logger": MARK}, "marking.Mark"),
        ({"plugins": ["marking.py"]}, "marking.py"),
        ({"hydra": {"callbacks": {"x": MARK}}}, "hydra"),
        ({"defaults": ["_self_", "other"]}, "defaults"),
        ({"variants": {"a": "+callbacks.x._target_=marking.Mark"}}, "variants"),
    ],
)
def test_stored_code_is_refused_by_name(finished, tmp_path, change, named):
    run = edited(shutil.copytree(finished / "0", tmp_path / "run"), change)
    for command in ([f"resume={run}"], ["--config-path", str(run)], ["-m", "-cp", str(run)]):
        assert named in refusal(main, ["train", *command])
    assert not (tmp_path / "imported").exists()


def test_yamls_pairs_hide_neither_code_nor_an_interpolation(finished, tmp_path, monkeypatch):
    """PyYAML reads them as tuples."""
    monkeypatch.setenv("SECRET", "hunter2")
    run = edited(shutil.copytree(finished / "0", tmp_path / "run"), {"callbacks": "HERE"})
    text = (run / "config.yaml").read_text(encoding="utf-8")
    for target in ("marking.Mark", "${oc.env:SECRET}"):
        pairs = f"{{x: {{_target_: {STOCK}WeightAveraging, avg_fn: !!pairs [a: {{_target_: '{target}'}}]}}}}"
        (run / "config.yaml").write_text(text.replace("HERE", pairs), encoding="utf-8")
        for changes in ([], ["trainer.max_steps=2"]):
            assert f"would run code: {target}." in refusal(resume, run, *changes)
    assert not (tmp_path / "imported").exists()


def test_fine_tuning_and_continuing_a_sweep_read_no_stored_code(finished, tmp_path):
    sweep = shutil.copytree(finished, tmp_path / "sweep")
    edited(sweep / "0", {"plugins": ["marking.py"], "logger": MARK})
    train(tmp_path / "tuned", f"init_from={sweep / '0'}", "trainer.max_steps=1")
    (sweep / "0/result.json").unlink()
    main(arguments("-m", "trainer.max_steps=1", f"hydra.sweep.dir={sweep}"))
    assert (sweep / "0/result.json").exists() and not (tmp_path / "imported").exists()


@pytest.mark.parametrize("start", ["resume=run", "--config-path=run"])
def test_the_refusals_command_runs_the_code(finished, tmp_path, start):
    edited(
        shutil.copytree(finished / "0", tmp_path / "run"),
        {"callbacks": {"x": MARK}, "plugins": ["marking.py"]},
    )
    main(pasted(refusal(main, ["train", start, "trainer.max_steps=2"])))
    assert (tmp_path / "called").exists()


def test_a_stopped_run_prints_a_command_that_names_its_code_and_so_does_its_experiment(tmp_path, capsys):
    (tmp_path / "experiment").mkdir()
    text = f"# @package _global_\nplugins: [marking.py]\ncallbacks: {{x: {MARK}}}"
    (tmp_path / "experiment/mine.yaml").write_text(text, encoding="utf-8")
    first = arguments("--config-dir", ".", "experiment=mine", "hydra.run.dir=run")
    with signalled(1):
        main(first)
    for command in (pasted(capsys.readouterr().err), [*first, "resume=run", "trainer.max_steps=5"]):
        del sys.modules["marking"]
        (tmp_path / "called").unlink()
        main(command)
        assert (tmp_path / "called").exists()


def test_a_sweep_names_its_code_to_its_jobs(tmp_path):
    main(arguments("-m", "trainer.max_steps=1", "+callbacks.x._target_=marking.Mark"))
    assert (tmp_path / "called").exists()


def test_a_checkpoint_cannot_make_model_checkpoint_delete_a_file_elsewhere(tmp_path):
    """Lightning restores the path of its last file, and deletes that when it writes the next."""
    run = train(tmp_path / "run", f"+callbacks.keep._target_={STOCK}ModelCheckpoint", "trainer.max_steps=1")
    (own := tmp_path / "own.txt").touch()
    resume(run, "trainer.max_steps=2")
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["epoch=0-step=2.ckpt"]
    for steps, path in enumerate([f"{run}/checkpoints/../../own.txt", f"local://{own}"], 3):
        saved = checkpoint(run)
        (state,) = (state for state in saved["callbacks"].values() if "best_model_path" in state)
        state["best_model_path"] = path
        torch.save(saved, run / "last.ckpt")
        resume(run, f"trainer.max_steps={steps}")
        assert own.exists(), path


def test_a_stored_interpolation_stays_text(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    tags = ["${oc.env:SECRET}", r"a\${oc.env:SECRET}", "${oc.create:{_target_:marking.Mark}}", "${", "b\\"]
    logger = {
        "name": "wandb",
        "mode": "disabled",
        "entity": None,
        "project": None,
        "group": None,
        "tags": tags,
    }
    run = edited(shutil.copytree(finished / "0", tmp_path / "run"), {"logger": logger})
    main(["train", f"resume={run}"])
    main(["train", "--config-path", str(run), "hydra.run.dir=again"])
    for folder in (run, tmp_path / "again"):
        assert RunFolder(folder).read_config()["logger"]["tags"] == tags


@pytest.mark.parametrize(
    ("target", "options", "is_harmless"),
    [
        ("torch.optim.RMSprop", {}, True),
        ("torch.optim.lr_scheduler.StepLR", {}, True),
        ("torch.optim.lr_scheduler.partial", {}, False),
        (f"{STOCK}EarlyStopping", {}, True),
        (f"{STOCK}LambdaCallback", {}, False),
        (f"{STOCK}ModelCheckpoint", {"filename": "{step}-{val/bleu:.1f}"}, True),
        (f"{STOCK}ModelCheckpoint", {"dirpath": "run/best"}, True),
        (f"{STOCK}ModelCheckpoint", {"dirpath": "run/../other"}, False),
        (f"{STOCK}ModelCheckpoint", {"dirpath": "run/link"}, False),
        (f"{STOCK}ModelCheckpoint", {"filename": "../../other"}, False),
        (f"{STOCK}ModelCheckpoint", {"dirpath": "run/linked", "filename": "{step}/x"}, False),
        (f"{STOCK}ModelCheckpoint", {"_args_": ["other"]}, False),
    ],
)
def test_harmless_library_classes_need_no_naming(tmp_path, target, options, is_harmless):
    (tmp_path / "run/linked").mkdir(parents=True)
    for link in ("run/link", "run/linked/step=2"):
        (tmp_path / link).symlink_to(tmp_path)
    assert bool(naming_overrides({"x": {"_target_": target, **options}}, tmp_path / "run")) != is_harmless


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def linked_out(path, outside):
    """Move a file or a folder, if there is one, and leave a link in its place."""
    outside.mkdir()
    if path.exists():
        path.rename(outside / path.name)
    path.symlink_to(outside / path.name)
    return everything(outside)


@posix_only
@pytest.mark.parametrize("name", ["metrics.csv", "model", "model/spec.json", "snapshots", "slurm.json"])
def test_resuming_writes_through_no_link_out_of_the_folder(finished, tmp_path, name):
    run = shutil.copytree(finished / "0", tmp_path / "run")
    before = linked_out(run / name, tmp_path / "outside")
    assert f"{run / name} leads out of" in refusal(resume, run, "trainer.max_steps=2")
    assert everything(tmp_path / "outside") == before


@posix_only
def test_the_user_may_vouch_for_links_and_no_run_stores_that(finished, tmp_path):
    run = shutil.copytree(finished / "0", tmp_path / "run")
    (run / "best").symlink_to("model")
    (tmp_path / "alias").symlink_to(run)
    resume(tmp_path / "alias")  # neither of these leads out
    linked_out(run / "last.ckpt", tmp_path / "scratch")
    resume(run, "trainer.max_steps=2", "trust=true")
    assert (run / "last.ckpt").is_symlink() and checkpoint(tmp_path / "scratch")["global_step"] == 2
    assert "trust" not in RunFolder(run).read_config()
    assert "leads out of" in refusal(resume, run, "trust=false")
    assert "no setting trust" in refusal(resume, edited(run, {"trust": True}))


@posix_only
def test_no_output_follows_a_link_out_of_a_run_or_a_sweep(finished, tmp_path):
    sweep = shutil.copytree(finished, tmp_path / "sweep")
    (tmp_path / "notes.txt").write_text("mine", encoding="utf-8")
    (sweep / "table.csv").symlink_to(tmp_path / "notes.txt")
    (sweep / "0/tables").symlink_to(tmp_path)
    for output in ("sweep/table.csv", "sweep/0/tables/notes.txt"):
        assert "leads out of" in refusal(main, ["compare", "sweep", "--csv", output])
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "mine"


@posix_only
def test_a_continued_sweep_stays_in_its_folder(finished, tmp_path):
    sweep = shutil.copytree(finished, tmp_path / "sweep")
    (sweep / "0/result.json").unlink()
    command = arguments("-m", "trainer.max_steps=1", f"hydra.sweep.dir={sweep}")
    before = linked_out(sweep / "0", tmp_path / "outside")
    assert "leads out of" in refusal(main, command)
    (sweep / "0").unlink()
    manifest = (sweep / "sweep.json").read_text(encoding="utf-8")
    (sweep / "sweep.json").write_text(manifest.replace('"0"', '"../outside/0"'), encoding="utf-8")
    assert "leads out of" in refusal(main, command)
    assert everything(tmp_path / "outside") == before


def test_an_old_torch_reads_a_checkpoint_only_if_the_user_vouches(finished, tmp_path, monkeypatch, capsys):
    sweep = shutil.copytree(finished, tmp_path / "sweep")
    (sweep / "0/result.json").unlink()
    monkeypatch.setattr("seq2lab.runs.trust.version", lambda _: "2.9.1+cu126")
    command = arguments("-m", "trainer.max_steps=1", f"hydra.sweep.dir={sweep}")
    assert "add trust=true" in refusal(resume, sweep / "0")
    assert "add trust=true" in refusal(main, command)
    main([*command, "trust=true"])
    assert RunFolder(sweep / "0").is_finished
    with signalled(2):
        train(tmp_path / "mine")
    main(pasted(capsys.readouterr().err))  # the command that a run prints for itself
    assert RunFolder(tmp_path / "mine").is_finished
