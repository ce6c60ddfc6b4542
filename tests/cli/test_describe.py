import json
import shlex
import shutil

import pytest
import yaml

from interruptions import STORED, resume, train
from seq2lab.cli.main import main
from seq2lab.config.description import overrides_for
from seq2lab.config.files import compose, with_defaults
from seq2lab.runs.relevant import relevant_settings
from tiny import result


def test_the_printed_command_trains_the_same_weights(tmp_path, capsys):
    own = ["+optimizer._target_=torch.optim.RMSprop", "optimizer.lr=0.01", "callbacks=ema", "seed=7"]
    first = train(tmp_path / "first", "model/decoder=luong", "model.encoder.layers=2", *own)
    capsys.readouterr()
    main(["describe", str(first)])
    text = capsys.readouterr().out
    _, *command = shlex.split(text.splitlines()[1])
    assert {"callbacks=ema", own[0]} <= set(command) and "model.encoder.hidden_size=16" not in command
    main([*command, "logger=csv", "validation.maps=0", f"hydra.run.dir={tmp_path / 'again'}"])
    found = [(each / "model/weights.safetensors").read_bytes() for each in (first, tmp_path / "again")]
    assert found[0] == found[1]
    assert f"torch {result(first)['versions']['torch']}" in text and result(first)["corpus_hash"] in text


@pytest.mark.parametrize("name", ["multi30k_transformer", "see2017", "sutskever2014", "flickr8k"])
def test_the_overrides_give_an_experiments_settings(name):
    config = with_defaults(compose([f"experiment={name}", "trainer.val_check_interval=1.0"]))
    assert relevant_settings(with_defaults(compose(overrides_for(config)))) == relevant_settings(config)


def test_the_typed_overrides_are_given_only_if_they_repeat_the_run():
    typed = ["experiment=textbook", "seed=3"]
    config = with_defaults(compose(typed))
    assert overrides_for(config, [*typed, "logger.mode=online", "trust=true"]) == typed
    for partial in (["experiment=theirs", "seed=3"], [*typed, "callbacks=ema"], ["+seed=3"]):
        assert relevant_settings(with_defaults(compose(overrides_for(config, partial)))) == (
            relevant_settings(config)
        )
    config["callbacks"] = {"note": {"text": "${oc.env:HOME}"}}
    assert compose(overrides_for(config, ["+callbacks.note.text=x"]))["callbacks"] == config["callbacks"]


def test_stored_overrides_are_read(tmp_path, capsys):
    run = shutil.copytree(STORED / "format-4", tmp_path / "run")
    resume(run, f"data.train={STORED / 'counting.tsv'}")
    capsys.readouterr()
    main(["describe", str(run)])
    _, _, *command = shlex.split(capsys.readouterr().out.splitlines()[1])
    stored = json.loads((run / "overrides.json").read_bytes())["overrides"]
    assert [line for line in stored if line not in command] == [
        "data.train=counting.tsv",  # the command has its path of today
        "validation.maps=0",
        "validation.snapshots=1",
        "logger=csv",
    ]
    assert len(command) == len(stored) - 3


def test_a_run_of_the_first_release_is_described_with_its_own_rules(capsys):
    main(["describe", str(STORED / "result-1")])
    command = capsys.readouterr().out.splitlines()[1].split()
    stored = yaml.safe_load((STORED / "result-1/config.yaml").read_bytes())
    assert "validation.budget=null" in command
    assert f"model.hidden_size={stored['model']['hidden_size']}" in command


def test_a_default_that_follows_a_setting_a_null_and_an_inherited_dropout_are_given():
    halves = ["model/encoder=transformer", "model/decoder=transformer"]
    config = with_defaults(compose([*halves, "model.decoder.hidden_size=64", "optimizer.lr=0.003"]))
    assert with_defaults(compose(overrides_for(config))) == config
    assert "model.encoder.dropout=0.1" in overrides_for(config | {"init_from": "/parent"})
    config["model"]["attention"] = {"name": "capped", "cap": None}
    assert overrides_for(config)[-2:] == ["model/attention=capped", "++model.attention.cap=null"]
