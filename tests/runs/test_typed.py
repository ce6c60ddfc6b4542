"""A run stores the overrides that were typed, and labels and `describe` read those."""

import json

import pytest

from interruptions import refusal
from made_up_runs import make_run, sentences
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.config.files import CONF, compose
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.typed import Typed, write_typed
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_upload import _quotable
from tiny import train

FEW = sentences(4)


def sizes(record):
    return {group["label"]: group["n"] for group in record["groups"]}


def test_labels_name_the_cause_and_not_what_follows_from_it(tmp_path):
    cases = {
        "model.hidden_size=64": ["hidden_size=128", "hidden_size=64"],
        "model.modern=false": ["modern=true", "modern=false"],
        "model.encoder.hidden_size=64": ["encoder.hidden_size=128", "encoder.hidden_size=64"],
        "model/attention=dot": ["attention=concat", "attention=dot"],
        "experiment=textbook": ["experiment=none", "experiment=textbook"],
        "model/decoder=plain": ["decoder=bahdanau", "decoder=plain"],
        "model/decoder=luong model.decoder.input_feeding=false": [
            "decoder=bahdanau",
            "decoder=luong decoder.input_feeding=false",
        ],
        "trainer.max_steps=9": ["max_steps=null", "max_steps=9"],
        "optimizer.lr=1 model.layers=2 seed=2 search.beam_size=1": [
            "bilstm concat bahdanau",
            "layers=2 lr=1 beam_size=1",
        ],
    }
    base = make_run(tmp_path / "base", typed=[], test=FEW)
    found = {}
    for number, overrides in enumerate(cases):
        other = make_run(tmp_path / str(number), typed=overrides.split(), test=FEW)
        found[overrides] = list(sizes(compare([base, other])))
    assert found == cases


def test_a_transformers_own_defaults_are_not_in_its_label(tmp_path):
    halves = ["model/encoder=transformer", "model/decoder=transformer"]
    variants = [[], halves, [*halves, "optimizer.lr=0.002"]]
    recurrent, own, other = (train(tmp_path / str(n), *each) for n, each in enumerate(variants))
    assert list(sizes(compare([recurrent, own]))) == [
        "encoder=bilstm decoder=bahdanau",
        "encoder=transformer decoder=transformer",
    ]
    assert list(sizes(compare([own, other]))) == ["lr=0.0085", "lr=0.002"]


def test_every_setting_that_differs_is_shown_also_if_the_label_leaves_it_out(tmp_path):
    typed = [], ["model/encoder=transformer", "model/decoder=transformer"]
    made = [make_run(tmp_path / str(n), typed=each, test=FEW) for n, each in enumerate(typed)]
    configs = [RunFolder(run).read_config() for run in made]
    for group, config in zip(compare(made)["groups"], configs, strict=True):
        assert "layers" not in group["label"] and not group["described"]
        assert float(group["settings"]["lr"]) == pytest.approx(config["optimizer"]["lr"])
        assert group["settings"]["encoder.layers"] == str(config["model"]["encoder"]["layers"])


def test_a_run_without_its_overrides_is_labelled_by_all_that_differs(tmp_path):
    older = make_run(tmp_path / "older", config=compose([]), test=FEW)
    newer = make_run(tmp_path / "newer", typed=["model.layers=2"], test=FEW)
    assert list(sizes(compare([older, newer]))) == [
        "encoder.layers=1 decoder.layers=1",
        "encoder.layers=2 decoder.layers=2",
    ]
    RunFolder(newer).overrides.write_text('{"format": 1}', encoding="utf-8")
    assert "overrides.json is damaged" in refusal(main, ["compare", str(older), str(newer)])


def test_describe_takes_the_keys_that_were_typed_and_none_of_their_text(tmp_path, capsys):
    run = make_run(tmp_path / "run", typed=["experiment=textbook", "optimizer.lr=0.002"], test=FEW)
    stored = json.loads(RunFolder(run).overrides.read_bytes())
    stored["overrides"] += ["logger.mode=online", "trust=true", "seed=${oc.env:HOME}", "plugins=[theirs.py]"]
    RunFolder(run).overrides.write_text(json.dumps(stored), encoding="utf-8")
    main(["describe", str(run)])
    text = capsys.readouterr().out
    assert {"optimizer.lr=0.002", "seed=1"} <= set(text.splitlines()[1].split()) and "textbook" in text
    assert not any(word in text for word in ("online", "trust", "oc.env", "theirs"))


@pytest.mark.parametrize("name", ["acme", *sorted(path.stem for path in CONF.glob("experiment/*.yaml"))])
def test_the_name_of_a_users_own_preset_is_not_public(tmp_path, name):
    run = RunFolder(tmp_path)
    run.write_config({"data": {"name": "phrasebook"}})
    run.result.touch()
    write_typed(run, Typed([f"experiment={name}"], {"experiment": name}))
    assert (name in Privacy({tmp_path: _quotable(run)}).name(f"experiment={name}")) == (name != "acme")
