"""A GPU that torch cannot use is named, with the remedy."""

import pytest

from interruptions import posix_only, train
from pretend_gpus import A100, B200, P400, V100, install_cards, install_nvidia_smi, torch_sees
from seq2lab.core import gpus
from seq2lab.core.gpus import choose_device
from seq2lab.errors import UserError
from seq2lab.training.distributed import choose_accelerator
from tiny import result

pytestmark = posix_only


@pytest.fixture(autouse=True)
def all_are_visible(monkeypatch):
    monkeypatch.delenv(gpus.VISIBLE, raising=False)


@pytest.mark.parametrize(
    ("card", "driver", "cuda", "starts", "cause", "remedy"),
    [
        (A100, "580.65.06", None, False, "not compiled with CUDA", "pytorch.org"),
        (A100, "535.104.05", "13.0", False, "The driver is too old. Install", "driver 535.104.05"),
        (V100, "580.65.06", "13.0", True, "no kernels for compute capability 7.0", "pytorch.org"),
        (B200, "580.65.06", "12.6", True, "no kernels for compute capability 10.0", "pytorch.org"),
        (A100, "580.65.06", "13.0", False, "The driver is too old", "--gpus=all"),
    ],
)
def test_the_cause_and_the_remedy(card, driver, cuda, starts, cause, remedy, tmp_path, monkeypatch):
    install_cards(monkeypatch, tmp_path, [card] * 2, driver)
    torch_sees(monkeypatch, [card] * 2 * starts, cuda)
    (problem,) = gpus.problems()
    assert card[0] in problem and cause in problem and remedy in problem
    assert (choose_accelerator("auto", 1, 1), choose_device(None).type) == ("cpu", "cpu")
    with pytest.raises(UserError, match=cause):
        choose_accelerator("cuda", 1, 1)


@pytest.mark.parametrize("visible", ["", "-1", "1", "NoDevFiles"])
@pytest.mark.parametrize("cuda", ["13.0", None])
def test_a_hidden_gpu(visible, cuda, tmp_path, monkeypatch):
    install_cards(monkeypatch, tmp_path, [A100])
    torch_sees(monkeypatch, [], cuda)
    monkeypatch.setenv(gpus.VISIBLE, visible)
    (problem,) = gpus.problems()
    assert "CUDA_VISIBLE_DEVICES hides it" in problem and ("not compiled with CUDA" in problem) == (not cuda)


@pytest.mark.parametrize(("capability", "cuda"), [((8, 9), "12.6"), ((6, 1), "12.6"), ((13, 0), "13.0")])
def test_kernels_for_an_earlier_card_may_do(capability, cuda, tmp_path, monkeypatch):
    install_cards(monkeypatch, tmp_path, [("A card", capability)])
    torch_sees(monkeypatch, [("A card", capability)], cuda)
    assert (gpus.problems(), choose_accelerator("auto", 1, 1)) == ([], "cuda")


def test_an_old_card_beside_a_new_one(tmp_path, monkeypatch):
    install_cards(monkeypatch, tmp_path, [A100, P400])
    torch_sees(monkeypatch, [A100, P400])
    assert choose_accelerator("auto", 1, 1) == "cuda"
    with pytest.raises(UserError, match=r"Quadro P400.*CUDA_VISIBLE_DEVICES=0\."):
        choose_accelerator("auto", 2, 1)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'No devices were found'; exit 6", None),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "was updated"),
        ("exec sleep 60", "does not answer"),
        (r"printf '\377 nonsense, and more\n'", None),
    ],
)
def test_nvidia_smi_fails(script, expected, tmp_path, monkeypatch):
    install_nvidia_smi(monkeypatch, tmp_path, script)
    torch_sees(monkeypatch, [])
    if "sleep" in script:
        monkeypatch.setattr(gpus, "SMI_SECONDS", 0.05)
    assert [expected in problem for problem in gpus.problems()] == [True] * bool(expected)


def test_training_that_falls_back_to_the_cpu_says_why(tmp_path, monkeypatch, capsys):
    install_cards(monkeypatch, tmp_path, [V100])
    torch_sees(monkeypatch, [], cuda=None)
    assert result(train(tmp_path / "run", "trainer.accelerator=auto"))["device"] == "cpu"
    assert "on the CPU, because torch cannot use the Tesla V100" in capsys.readouterr().err
    choose_accelerator("cpu", 1, 1)
    assert not capsys.readouterr().err
