import shutil
import zipfile

import pytest

from interruptions import posix_only
from seq2lab.cli.main import main
from seq2lab.errors import UserError
from seq2lab.runs.outputs import check_output

WRITERS = [
    "translate run --input=input --output",
    "explain run --input=input --html",
    "explain --demo --html",
    "diagnose run --input=input --reference=input --html",
    "probe run --input=input --html",
    *(f"compare run --{option}" for option in ("html", "csv", "markdown", "latex")),
]


@pytest.fixture
def run(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("Hello.\n", encoding="utf-8")
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.mark.parametrize("command", WRITERS)
def test_no_command_writes_over_any_file_of_a_run(run, command):
    (run / "wandb").mkdir()
    (run / "wandb/run.json").touch()
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert len(files) > 12
    for path, content in files.items():
        with pytest.raises(SystemExit, match="part of a run"):
            main([*command.split(), str(path)])
        assert path.read_bytes() == content


@pytest.mark.parametrize("command", ["average run --output", "compare run --figures"])
def test_no_folder_takes_a_name_that_the_run_may_need(run, command):
    (run / "result.json").unlink()
    with pytest.raises(SystemExit, match="part of a run"):
        main([*command.split(), "run/result.json"])


@posix_only
def test_links_lead_to_no_loss(run, tmp_path):
    (tmp_path / "page.html").symlink_to(run / "result.json")
    (tmp_path / "folder").symlink_to(run / "model")
    (run / "last.ckpt").rename(tmp_path / "moved")
    (run / "last.ckpt").symlink_to(tmp_path / "moved")
    (run / "snapshots").rename(tmp_path / "kept")
    (run / "snapshots").symlink_to(tmp_path / "kept")
    for name in ("page.html", "folder/spec.json", "run/last.ckpt", "moved", *tmp_path.glob("kept/*")):
        with pytest.raises(UserError, match="part of a run"):
            check_output(tmp_path / name, "--html", runs=[run])
    (tmp_path / "alias").symlink_to("input")
    with pytest.raises(UserError, match="is the input"):
        check_output(tmp_path / "alias", "--html", [tmp_path / "input"])


def test_the_archive_that_holds_the_input_is_the_input(tmp_path):
    with zipfile.ZipFile(tmp_path / "texts.zip", "w") as archive:
        archive.writestr("a.en", "Hello.\n")
    with pytest.raises(UserError, match="is the input"):
        check_output(tmp_path / "texts.zip", "--output", [tmp_path / "texts.zip/a.en"])


def test_the_users_own_files_may_be_written_again(run, tmp_path):
    (tmp_path / "config.yaml").touch()  # some other project's
    for path in (run / "news.hyp", run / "test2017.hyp", tmp_path / "test.hyp"):
        path.touch()
        main(["translate", "run", "--input=input", f"--output={path}"])
        assert path.read_bytes()
