"""Sweeps, tiny: their plans, their failures, and continuing them."""

import itertools
import json
import os
import shlex
import shutil
import signal

import pytest
import yaml
from hydra.core.config_store import ConfigStore

from interruptions import STORED, arguments, crashed, outcome, refusal, signalled
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.config.command_line import read_command_line
from seq2lab.config.files import SWEEPS
from seq2lab.errors import UserError
from seq2lab.report.comparison.text import as_terminal
from seq2lab.sweeps.admission import lock, validate_jobs
from seq2lab.sweeps.plan import plan_sweep
from seq2lab.sweeps.run import Eta, in_words
from seq2lab.training import train as training
from tiny import result

SHORT = ["trainer.max_steps=6", "trainer.val_check_interval=3", "optimizer.lr=0.05"]
BOTTLENECK = ["sweep=bottleneck", "seed=1,2", *SHORT]
FIRST = [*BOTTLENECK, "seed=1", "model/attention=none"]  # its first job alone, which is quicker to plan
MINE = """
grid:
  seed: [7, 8]
trainer:
  patience: 3
variants:
  as is:
  words: model/decoder=luong model.decoder.input_feeding=false
  list: [experiment=textbook, "optimizer.betas=[0.5,0.6]"]
  mapping: {model/attention: dot, trainer: {patience: null}}
"""


def sweep(folder, *overrides):
    main(arguments(*overrides, f"hydra.sweep.dir={folder}"))
    return folder


def planned(*overrides, flags=()):
    return plan_sweep(read_command_line([*overrides, *flags])).jobs


def listed(folder):
    return {job["folder"]: job["name"] for job in json.loads((folder / "sweep.json").read_bytes())["jobs"]}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def printed_command(text):
    words = shlex.split(text.rpartition(" with: ")[2].splitlines()[0])
    return words[words.index("train") :]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("unbroken") / "sweep", *BOTTLENECK)


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "sweep")


@pytest.mark.parametrize("name", sorted(path.stem for path in SWEEPS.glob("*.yaml")))
def test_every_sweep_has_jobs_that_differ_and_pass_all_checks(name):
    jobs = planned(*arguments(f"sweep={name}", "seed=5")[1:])
    checked = validate_jobs(jobs, lambda config: (1, 1))
    assert len(checked) > 1 and all(each.steps for each in checked)
    assert all(a.identity.differences(b.identity) for a, b in itertools.combinations(checked, 2))


def test_every_ready_sweep_has_three_seeds():
    for path in SWEEPS.glob("*.yaml"):
        assert yaml.safe_load(path.read_bytes())["grid"]["seed"] == [1, 2, 3], path.name


def test_a_sweep_that_began_with_two_seeds_gains_the_third(finished):
    before = files(finished / "0")
    sweep(finished, "sweep=bottleneck", *SHORT, "model/attention=none")
    assert files(finished / "0") == before
    assert list(listed(finished).items())[4:] == [("4", "attention=none seed=3")]


def test_a_changed_corpus_is_named_also_where_it_has_no_languages(tmp_path):
    lines = (STORED / "counting.tsv").read_bytes().splitlines(keepends=True)
    (corpus := tmp_path / "pairs.tsv").write_bytes(b"".join(lines))
    command = ["-m", "task=transduction", "trainer.max_steps=1", f"data.train={corpus}"]
    command += ["data.source_lang=null", "data.target_lang=null"]
    sweep(tmp_path / "sweep", *command)
    corpus.write_bytes(b"".join(lines[1:]))
    assert "was trained on another corpus" in refusal(sweep, tmp_path / "sweep", *command)


def test_a_sweep_ends_with_its_table(finished, capsys):
    sweep(finished, *FIRST)
    printed = capsys.readouterr().out
    assert as_terminal(compare([finished])).strip() in printed
    assert "seq2lab compare " in printed.splitlines()[-1] and " --html " in printed.splitlines()[-1]


def test_each_rung_of_the_ladder_adds_one_thing_whatever_the_experiment():
    models = [job.config["model"] for job in planned("sweep=ladder", "seed=1", "experiment=multi30k")]
    assert {(model["encoder"]["name"], model["embedding_size"]) for model in models} == {("lstm", 192)}
    assert [
        (model["reverse_source"], model["attention"]["name"], model["decoder"].get("input_feeding", False))
        for model in models
    ] == [
        (False, "none", False),
        (True, "none", False),
        (True, "general", False),
        (True, "general", True),
        (True, "local", True),
    ]


def test_a_file_of_named_variants(tmp_path):
    (tmp_path / "my études.YML").write_text(MINE, encoding="utf-8")
    chosen = f"sweep='{tmp_path / 'my études.YML'}'"
    jobs = planned(chosen, "seed=7")
    assert [job.name for job in jobs] == ["as is seed=7", "words seed=7", "list seed=7", "mapping seed=7"]
    base, words, listing, mapping = (job.config for job in jobs)
    assert (base["trainer"]["patience"], mapping["trainer"]["patience"]) == (3, None)
    assert (words["model"]["decoder"]["name"], words["model"]["decoder"]["input_feeding"]) == ("luong", False)
    assert (listing["model"]["modern"], listing["optimizer"]["betas"]) == (False, [0.5, 0.6])
    assert mapping["model"]["attention"]["name"] == "dot"

    jobs = planned(chosen, "variant=mapping,words", "trainer.patience=5")
    assert [job.name for job in jobs] == ["mapping seed=7", "words seed=7", "mapping seed=8", "words seed=8"]
    assert {job.config["trainer"]["patience"] for job in jobs} == {5}


def test_the_manuals_sweep_file(tmp_path):
    page = (SWEEPS.parent / "docs/comparing.md").read_text(encoding="utf-8")
    text = page.partition("```yaml\n")[2].partition("```")[0] + "defaults: [override /model/encoder: lstm]"
    (tmp_path / "my_study.yaml").write_text(text, encoding="utf-8")
    jobs = planned(f"sweep='{tmp_path / 'my_study.yaml'}'", "seed=1")
    assert [job.variant for job in jobs] == ["base", "deep", "luong"]
    assert {job.config["model"]["encoder"]["name"] for job in jobs} == {"lstm"}


def test_a_file_from_windows_with_awkward_values(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("c d.tsv", "a,b.tsv"):
        (tmp_path / name).touch()
    text = 'grid:\n data: files\n data.test: [null, c d.tsv, "a,b.tsv"]\n model.modern: [false, true]\n'
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    jobs = planned("sweep=mine.yaml", "model.modern=false")
    assert [job.config["data"]["test"] for job in jobs] == [None, "c d.tsv", "a,b.tsv"]
    assert jobs[0].variant == "data.test=null modern=false"
    main(["train", "sweep=mine.yaml", "--cfg", "job"])
    assert "a,b.tsv" in capsys.readouterr().out


def test_a_sweep_file_in_hydras_own_form(tmp_path):
    (tmp_path / "sweep").mkdir()
    text = "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {model.layers: 'range(1,3)'}}}"
    (tmp_path / "sweep/deep.yaml").write_text(text, encoding="utf-8")
    jobs = planned("sweep=deep", flags=["--config-dir", str(tmp_path)])
    assert [(job.variant, job.config["model"]["decoder"]["layers"]) for job in jobs] == [
        ("layers=1", 1),
        ("layers=2", 2),
    ]


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("variants: {a: lr=1}", [], "For a: There is no setting lr. Did you mean optimizer.lr?"),
        ("variants: {a: model/attention=dto}", [], "Did you mean dot?"),
        ("variants: {a: 'seed=1,2'}", [], "Move it to the grid"),
        ("variants: {a: luong}", [], "In the variant a: Cannot read 'luong'"),
        ("variants: [seed=1]", [], "each have a name"),
        ("varients: {a: seed=1}", [], "no setting varients"),
        ("variants: {off: seed=1}", [], "Put it in quotes"),
        ("variants: {a: {model/attention: [dot, general]}}", [], "takes one option"),
        ("grid: {}", ["model/attention=[dot,general]"], "takes one option"),
        ("data: multi30k", [], "move data into the grid"),
        ("trainer.max_epochs: 3", [], "move trainer.max_epochs into the grid"),
        ("seed: [1, 2]", [], "move seed into the grid"),
        ("", [], "mine.yaml is empty"),
        ("defaults: lstm", [], "defaults is a list"),
        ("{method: grid, parameters: {}}", [], "wandb sweep"),
        ("grid: {}  # études", [], "not in UTF-8"),
        ("grid: [", [], "mine.yaml"),
        ("grid: {seed: []}", [], "seed"),
        ("variants: {deep: seed=1}", ["variant=deeep"], "Did you mean deep?"),
        ("grid: {seed: [1, 2]}", ["+trainer.strategy=fsdp"], "trainer.strategy cannot be set"),
        ("grid: {seed: [1, 2]}", ["data.train=absent.tsv"], "absent.tsv"),
        ("grid: {seed: [1, 2]}", ["hydra/launcher=joblib", "hydra.launcher.n_jobs=0"], "cannot be 0"),
        (
            "grid: {seed: [1, 2]}",
            ["hydra/launcher=joblib", "hydra.launcher.timeout=5"],
            "launcher.timeout would",
        ),
        ("grid: {}", ["hydra/launcher=joblib", "hydra.launcher.prefer=threads"], "launcher.prefer would"),
        ("grid: {seed: [1, 2]}", ["hydra.sweeper.max_batch_size=1"], "max_batch_size would have no effect"),
    ],
)
def test_a_mistake_is_named_and_makes_no_folder(tmp_path, text, given, message):
    (tmp_path / "mine.yaml").write_text(text, encoding="cp1252")
    said = refusal(sweep, tmp_path / "sweep", f"sweep={tmp_path / 'mine.yaml'}", *given)
    assert message in said and "\n" not in said
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_a_sweep_killed_and_stopped_ends_as_an_unbroken_one(unbroken, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with crashed(5):
        main(arguments(*BOTTLENECK))
    again = printed_command(capsys.readouterr().err)
    (folder,) = (tmp_path / "runs").iterdir()
    assert listed(folder) == {
        "0": "attention=none seed=1",
        "1": "attention=concat seed=1",
        "2": "attention=none seed=2",
        "3": "attention=concat seed=2",
    }
    with signalled(2, signal.SIGINT):  # in the second job, since the first resumes at step 3
        main(again)
    said = capsys.readouterr().err
    assert "resuming at step 3" in said and printed_command(said) == again
    assert not (folder / "2").exists() and not list(folder.glob("*/failure.txt"))

    first = files(folder / "0")
    main(again)
    assert files(folder / "0") == first
    for job in "0123":
        assert outcome(folder / job) == outcome(unbroken / job)
    for each in (folder, unbroken):  # all that may differ is the clock
        for job in "0123":
            timed = result(each / job) | {"train_seconds": 1, "tokens_per_second": 1}
            (each / job / "result.json").write_text(json.dumps(timed), encoding="utf-8")
    assert as_terminal(compare([folder])) == as_terminal(compare([unbroken]))


def test_seeds_and_variants_can_be_added(finished):
    before = files(finished)
    del before[finished / "sweep.json"]
    sweep(finished, *BOTTLENECK, "seed=3,2", "model/attention=dot,concat")
    assert before.items() <= files(finished).items()
    assert len(listed(finished)) == 7 and next(iter(listed(finished).values())) == "attention=none seed=1"
    for job, name in listed(finished).items():
        config = yaml.safe_load((finished / job / "config.yaml").read_bytes())
        assert name == f"attention={config['model']['attention']['name']} seed={config['seed']}"


def test_other_settings_or_another_corpus_are_refused_and_nothing_is_touched(finished, tmp_path):
    lines = (STORED / "counting.tsv").read_bytes().splitlines(keepends=True)
    (tmp_path / "moved.tsv").write_bytes(b"".join(lines))
    (tmp_path / "other.tsv").write_bytes(b"".join(lines[1:]))
    (finished / "1/result.json").unlink()
    before = files(finished)
    for changes, message in [
        (["optimizer.lr=0.1"], "has optimizer.lr=0.05, where this command gives 0.1"),
        (["trainer.batch_size=4", "seed=9"], "batch size"),
        ([f"data.train={tmp_path / 'other.tsv'}"], "another corpus"),
        ([f"data.train={tmp_path / 'other.tsv'}", "model/attention=concat"], "another corpus"),
        (["sweep=attention"], "holds the sweep 'bottleneck'"),
    ]:
        assert message in refusal(sweep, finished, *FIRST, *changes)
    with lock(finished):
        assert "Another process" in refusal(sweep, finished, *FIRST)
    assert files(finished) == before
    harmless = [f"data.train={tmp_path / 'moved.tsv'}", "validation.samples=1"]
    sweep(finished, *FIRST, "model/attention=concat", *harmless)
    assert result(finished / "1")["steps"] == 6


def test_a_job_is_never_taken_for_another(finished):
    stored = finished / "0/identity.json"
    stored.write_bytes(stored.read_bytes().replace(b'val_check_interval": 3', b'val_check_interval": 1.0'))
    assert "val_check_interval=1.0" in refusal(sweep, finished, *FIRST, "trainer.val_check_interval=1")
    shutil.rmtree(finished / "0")
    (finished / "2").rename(finished / "0")
    assert "(attention=none seed=1) has seed=2" in refusal(sweep, finished, *FIRST)


def test_a_run_and_a_sweep_are_not_mistaken_for_each_other(finished):
    before = files(finished)
    assert "holds a single run" in refusal(sweep, finished / "0", "-m", "seed=1")
    assert "with hydra.sweep.dir" in refusal(main, ["train", f"resume={finished}"])
    assert files(finished) == before


def test_a_new_variant_is_told_what_else_it_changes_and_gets_a_clean_folder(finished, capsys):
    (finished / "4").mkdir()
    shutil.copy(finished / "0/result.json", finished / "4")
    sweep(finished, *BOTTLENECK, "seed=1", "model/attention=dot", "trainer.max_steps=1")
    assert "earlier ones in model.attention.name, trainer.max_steps." in capsys.readouterr().err
    assert listed(finished)["5"] == "attention=dot seed=1"


def test_hydras_own_multirun_names_its_jobs_by_what_is_swept(tmp_path, monkeypatch, capsys):
    names = []
    monkeypatch.setattr(training, "train", lambda job: names.append(job.name))
    callback = "+hydra.callbacks.idle._target_=hydra.experimental.callback.Callback"
    sweep(tmp_path, "-m", "model/attention=dot,general", callback)
    assert names == ["attention=dot", "attention=general"]
    monkeypatch.undo()
    assert "a job has one process" in refusal(sweep, tmp_path, "-m", "trainer.devices=2", callback)
    assert "Job 0 failed" in capsys.readouterr().err


def test_each_job_is_a_resume_command_with_its_own_variables_and_name(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(training, "train", lambda job: seen.append((os.environ["CARD"], job.name, job.group)))
    sweep(
        tmp_path / "study",
        "-m",
        "seed=4,5",
        "hydra.sweep.subdir=seed/${seed}",
        "+hydra.job.env_set.CARD=${hydra:job.num}",
    )
    assert seen == [("0", "base seed=4", "study"), ("1", "base seed=5", "study")]
    assert "CARD" not in os.environ


def test_a_glob_lists_the_users_options_too(tmp_path):
    (tmp_path / "callbacks").mkdir()
    (tmp_path / "callbacks/early.yaml").write_text("early: null", encoding="utf-8")
    jobs = planned("-m", "callbacks=glob(e*)", flags=["--config-dir", str(tmp_path)])
    assert [job.variant for job in jobs] == ["callbacks=early", "callbacks=ema"]


def test_a_sweep_file_chooses_classes(tmp_path):
    text = """
    grid: {callbacks: [null, ema]}
    variants:
      usual:
      own: {optimizer: {_target_: torch.optim.RMSprop, alpha: 0.5}, scheduler._target_: my.Schedule}
    """
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    configs = {job.variant: job.config for job in planned(f"sweep={tmp_path / 'mine.yaml'}")}
    usual, own = configs["usual callbacks=null"], configs["own callbacks=ema"]
    assert (usual["optimizer"]["name"], usual["callbacks"], list(own["callbacks"])) == ("adamw", {}, ["ema"])
    assert (own["optimizer"]["alpha"], own["optimizer"]["lr"]) == (0.5, None)


def test_other_threads_are_pointed_out(finished, capsys):
    stored = json.loads((finished / "sweep.json").read_bytes())
    (finished / "sweep.json").write_text(json.dumps(stored | {"threads": 64}), encoding="utf-8")
    sweep(finished, *FIRST)
    assert "had 64 threads" in capsys.readouterr().err


def test_a_multirun_without_a_manifest_is_continued_by_its_configs(finished):
    (finished / "sweep.json").unlink()
    (finished / "1").rename(finished / "7")
    shutil.rmtree(finished / "3")
    command = ["-m", "model/attention=none,concat", "seed=1,2", *SHORT]
    assert "Repeat the command that made it" in refusal(
        sweep, finished, *command, "seed=1", "model.dropout=0"
    )
    before = files(finished)
    sweep(finished, *command)
    assert before.items() <= files(finished).items()
    assert listed(finished) == {
        "0": "attention=none seed=1",
        "2": "attention=none seed=2",
        "7": "attention=concat seed=1",
        "3": "attention=concat seed=2",
    }


def test_a_multirun_keeps_hydras_numbers_and_runs_seed_by_seed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training, "train", lambda job: None)
    sweep(tmp_path, "-m", "model.dropout=0,0.5", "seed=2,1")
    assert [line for line in capsys.readouterr().err.splitlines() if line.startswith("Job ")] == [
        "Job 0: dropout=0 seed=2",
        "Job 2: dropout=0.5 seed=2",
        "Job 1: dropout=0 seed=1",
        "Job 3: dropout=0.5 seed=1",
    ]


def test_a_finished_job_is_known_under_another_label(finished):
    before = files(finished)
    sweep(finished, *FIRST, "trainer.patience=8,8")  # the label gains an axis
    assert files(finished) == before


def test_failed_jobs_end_nothing_show_in_the_result_and_are_tried_again(tmp_path, monkeypatch, capsys):
    text = "variants: {bug: seed=2, invalid: model.layers=0, wild: optimizer.lr=1e30, sound: }"
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    folder, fit = tmp_path / "sweep", training.fit

    def buggy(trainer, start):
        return 1 / 0 if start.plan.seed == 2 else fit(trainer, start)

    with monkeypatch.context() as patch:
        patch.setattr(training, "fit", buggy)
        said = refusal(sweep, folder, f"sweep={tmp_path / 'mine.yaml'}")
    table = " ".join(capsys.readouterr().out.split())
    assert "3 of the jobs failed" in said and result(folder / "3")
    for job, cause in enumerate(["ZeroDivisionError", "model.layers cannot be 0", "stopped being finite"]):
        assert cause in (folder / f"{job}/failure.txt").read_text(encoding="utf-8")
        assert cause in said and cause in table

    assert "2 of the jobs failed" in refusal(main, printed_command(said))
    assert result(folder / "0") and not (folder / "0/failure.txt").exists()


def test_fast_dev_run_tries_each_job_and_leaves_the_folder_to_the_real_sweep(tmp_path, capsys):
    command = ["-m", "seed=1,2", "trainer.max_steps=1", "optimizer.warmup_steps=${seed}"]
    sweep(tmp_path, *command, "+trainer.fast_dev_run=true")
    said = capsys.readouterr().err
    assert said.count("fast_dev_run has passed") == 2 and "not compared" not in said
    assert list(files(tmp_path)) == [tmp_path / "sweep.json"]
    sweep(tmp_path, *command)
    assert [result(tmp_path / job)["steps"] for job in listed(tmp_path)] == [1, 1]
    before = files(tmp_path)
    assert "trainer.fast_dev_run" in refusal(sweep, tmp_path, *command, "seed=1", "+trainer.fast_dev_run=1")
    sweep(tmp_path, *command)  # a setting may follow the seed
    assert "All the jobs of this sweep have finished" in capsys.readouterr().err and files(tmp_path) == before


def test_the_estimate_follows_the_steps_of_all_jobs(tmp_path):
    def reach(now, **steps):
        for name, step in steps.items():
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "metrics.csv").write_text(f"step,epoch\n{step},1\n99", encoding="utf-8")
        clock.update(now)
        return clock.seconds_left()

    clock = Eta({tmp_path / name: 1000 for name in "abc"})
    assert reach(500) is reach(600, a=50) is reach(605, b=50) is None  # queued, and then too early to say
    assert reach(630, a=200, b=150) == (3000 - 350) / 10
    clock.ended(tmp_path / "c")
    assert reach(700) == (2000 - 350) / 10
    assert in_words(600) == "about 10 minutes"


def test_a_missing_launcher_names_its_package(monkeypatch):
    planned("-m", "hydra/launcher=joblib")
    for option in ("joblib", "submitit_local", "submitit_slurm"):
        monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], f"{option}.yaml")
    for option, package in [("joblib", "joblib"), ("submitit_slurm", "submitit")]:
        with pytest.raises(UserError, match=f"pip install hydra-{package}-launcher"):
            planned("sweep=cells", f"hydra/launcher={option}")
