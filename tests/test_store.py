import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from seq2lab import Translator
from seq2lab.errors import UserError
from seq2lab.inference.store import SOURCE_TOKENIZER, SPEC, TARGET_TOKENIZER, WEIGHTS, load_model, save_model


@pytest.fixture
def model(tiny_run, tmp_path):
    return shutil.copytree(tiny_run / "model", tmp_path / "elsewhere 模型")


def edit_spec(model, change):
    spec = json.loads((model / SPEC).read_bytes())
    change(spec)
    (model / SPEC).write_text(json.dumps(spec), encoding="utf-8")


def test_a_copied_model_folder_translates_alone(model, tiny_run):
    sources, expected = (
        (tiny_run / f"test.{kind}").read_text("utf-8").splitlines() for kind in ("src", "hyp")
    )
    translator = Translator.load(str(model), "cpu")
    assert translator.translate(sources) == expected
    assert translator.model.network.output.project.weight is translator.model.network.decoder.embedding.weight


@pytest.mark.parametrize("name", [SPEC, WEIGHTS, SOURCE_TOKENIZER, TARGET_TOKENIZER])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "flipped"])
def test_a_damaged_file_gives_a_message(model, name, damage):
    content = bytearray((model / name).read_bytes())
    (model / name).unlink()
    if damage != "missing":
        content[-3] ^= 0x55
        (model / name).write_bytes(content[: {"empty": 0, "cut": len(content) // 2}.get(damage)])
    with pytest.raises(UserError, match=r"damaged|no seq2lab model"):
        Translator.load(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda spec: spec.update(format=99), "Upgrade seq2lab"),
        (lambda spec: spec.clear(), "no format version"),
        (lambda spec: spec["network"]["encoder"].update(hidden_size=8192, layers=32), "checksum"),
        (lambda spec: spec["network"].update(reverse_source=True), "checksum"),
        (lambda spec: spec["search"].update(beam_size=-1), "beam_size cannot be -1"),
        (lambda spec: spec.update(_target_="builtins.print"), "no setting spec._target_"),
    ],
)
def test_an_altered_spec_gives_a_message(model, change, message):
    edit_spec(model, change)
    with pytest.raises(UserError, match=message):
        Translator.load(model)


def test_a_pickle_in_place_of_the_weights_is_not_run(model, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (model / WEIGHTS).write_bytes(pickle.dumps(Touch()))
    with pytest.raises(UserError, match="damaged"):
        Translator.load(model)
    assert not (tmp_path / "ran").exists()


def test_a_huge_network_with_a_fitting_checksum_is_refused_before_it_is_allocated(model):
    loaded = load_model(model)
    network = loaded.spec.network
    huge = network | {"encoder": network["encoder"] | {"hidden_size": 8192, "layers": 8}}
    save_model(replace(loaded, spec=replace(loaded.spec, network=huge)), model)

    def refuse_memory(module, name, parameter):
        assert parameter.is_meta

    with (
        torch.nn.modules.module.register_module_parameter_registration_hook(refuse_memory),
        pytest.raises(UserError, match="do not fit the network"),
    ):
        load_model(model)
