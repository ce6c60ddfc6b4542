import pytest
import torch

from seq2lab.cli.main import main
from seq2lab.inference.store import load_model, save_model, save_weights
from seq2lab.inference.translator import Translator


@pytest.fixture
def run(tiny_run, tmp_path):
    """A run whose snapshots are its model's weights plus 1, plus 2 and plus 3."""
    model, folder = load_model(tiny_run), tmp_path / "run"
    save_model(model, folder / "model")
    (folder / "snapshots").mkdir()
    for step in (8, 90, 100):
        for weight in model.network.parameters():
            weight.data += 1
        save_weights(model, folder / "snapshots" / f"step-{step:08d}.safetensors")
    return folder


@pytest.mark.parametrize(("arguments", "shift"), [([], 2), (["--last=2"], 2.5)])
def test_it_writes_a_model_with_the_mean_weights(run, tmp_path, arguments, shift):
    main(["average", str(run), f"--output={tmp_path / 'mean'}", *arguments])
    mean = Translator.load(tmp_path / "mean", "cpu").model.network
    for averaged, own in zip(mean.parameters(), load_model(run).network.parameters(), strict=True):
        torch.testing.assert_close(averaged, own + shift)


def test_mistakes_are_refused_and_nothing_is_written(run, tmp_path):
    def refused(message, source, output, *arguments):
        with pytest.raises(SystemExit, match=message):
            main(["average", str(source), f"--output={output}", *arguments])

    mean, weights = tmp_path / "mean", (run / "model" / "weights.safetensors").read_bytes()
    refused("is in use", run, run / "model")
    refused("has 3 snapshots, not 4", run, mean, "--last=4")
    refused("cannot be 0", run, mean, "--last=0")
    refused("has no snapshots", run / "model", mean)
    (run / "snapshots" / "step-00000090.safetensors").write_bytes(b"cut short")
    refused("step-00000090.safetensors is damaged", run, mean)
    assert not mean.exists()
    assert (run / "model" / "weights.safetensors").read_bytes() == weights
