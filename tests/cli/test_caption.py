import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from seq2lab.cli.main import main
from seq2lab.inference.translator import Translator
from task_runs import train_task


@pytest.fixture
def run(run_of):
    return run_of("captioning")


@pytest.fixture
def photos(run, tmp_path, monkeypatch):
    """Three of them have one stem."""
    monkeypatch.chdir(tmp_path)
    names = ["a/dog.jpg", "a/dog.png", "a/img2.webp", "a/img10.PNG", "b/dog.jpg"]
    for name, scene in zip(names, (run / "test.src").read_text(encoding="utf-8").splitlines(), strict=False):
        Path(name).parent.mkdir(exist_ok=True)
        Image.open(scene).resize((90, 60)).save(name)
    Path("a/notes.txt").write_text("no picture", encoding="utf-8")
    return [str(Path(name)) for name in names]


def caption(capsys, *arguments):
    capsys.readouterr()
    main(["caption", *map(str, arguments)])
    return capsys.readouterr().out.splitlines()


def test_files_and_folders_get_the_captions_of_translate(run, photos, capsys):
    expected = Translator.load(run).translate(photos, beam_size=1, prefix="a red")
    lines = caption(capsys, run, "a", photos[-1], "--beam-size=1", "--prefix=a red")
    assert [line.split("\t") for line in lines] == [list(each) for each in zip(photos, expected, strict=True)]


def test_broken_pictures_are_named_and_the_others_captioned(run, photos, capsys):
    Path("a/dog.png").write_bytes(Path("a/dog.png").read_bytes()[:200])  # its header is whole
    Path("empty").mkdir()
    with pytest.raises(SystemExit, match="3 of 6 could not"):
        caption(capsys, run, "lost.jpg", "a", "empty")
    printed = capsys.readouterr()
    assert [line.split("\t")[0] for line in printed.out.splitlines()] == [photos[0], *photos[2:4]]
    assert all(part in printed.err for part in ("no picture lost.jpg", "dog.png is damaged", "in empty"))


def test_a_map_replaces_only_an_earlier_map_of_its_picture(run, photos, capsys):
    def maps(*pictures):
        lines = caption(capsys, run, *pictures, "--maps=b", "--json", "--max-length=2")
        return [Path(json.loads(line)["map"]).name for line in lines]

    shutil.copy("a/dog.png", "b/dog-map.png")  # the user's own
    assert maps(*photos[:2]) == ["dog-map-2.png", "dog-map-3.png"]
    assert maps("b", photos[0]) == ["dog-map-map.png", "dog-map-4.png", "dog-map-2.png"]
    assert Path("b/dog-map.png").read_bytes() == Path("a/dog.png").read_bytes()


def test_mistakes_get_a_message(run, tiny_run, photos, capsys):
    shutil.copy(photos[1], "line-1.png")
    copy = shutil.copytree(run, "copy")
    Path(copy, "attention").mkdir()
    for arguments, message in [
        ([tiny_run, "a"], "reads sentences"),
        ([run, "a", "--maps", photos[0]], "a file is in the way"),
        ([copy, "line-1.png", "--maps=copy/attention"], "part of a run"),
    ]:
        with pytest.raises(SystemExit, match=message):
            caption(capsys, *arguments)


def test_a_model_without_attention_has_no_maps(photos, tmp_path, capsys):
    plain = ["model/attention=none", "model.context_gate=false", "trainer.max_steps=1"]
    with pytest.raises(SystemExit, match="no attention"):
        caption(capsys, train_task("captioning", tmp_path / "run", *plain), "b", "--maps=maps")
    assert not Path("maps").exists()
