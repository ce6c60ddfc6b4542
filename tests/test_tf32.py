"""On CUDA, training may round float32 to TF32. Searches and the check of a fast path may not."""

import pytest
import torch
from torch import nn

from pretend_gpus import A100, torch_sees
from seq2lab.accelerate.agreement import FastPath, agrees
from seq2lab.core.gpus import tf32
from seq2lab.search.batches import in_batches
from seq2lab.training.choices import torch_flags_for_training

MATMUL, CUDNN = torch.backends.cuda.matmul, torch.backends.cudnn
HAS_NEWER_SETTINGS = hasattr(MATMUL, "fp32_precision")


@pytest.fixture(autouse=True)
def with_a_gpu(monkeypatch):
    """A build for the CPU keeps these settings too."""
    torch_sees(monkeypatch, [A100])
    yield
    torch.set_float32_matmul_precision("highest")
    CUDNN.allow_tf32 = True
    if HAS_NEWER_SETTINGS:
        MATMUL.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"


def allowed():
    return MATMUL.allow_tf32, CUDNN.allow_tf32


def in_a_search():
    return in_batches(lambda rows: [allowed()], {0: 1}, 1)[0]


def test_only_training_has_tf32_and_it_is_put_back_also_after_an_error():
    seen = []
    fast = type("Fast", (nn.Module,), {})
    path = FastPath("any", nn.Module, fast, probe=lambda *_: seen.append(allowed()) or [])
    for _ in range(2):  # what the first run leaves is not taken for the user's choice
        with pytest.raises(KeyError), torch_flags_for_training():
            assert in_a_search() == (False, False) and agrees(path, nn.Module())
            assert allowed() == (True, True) and torch.get_float32_matmul_precision() == "high"
            raise KeyError
        assert in_a_search() == (False, False) and allowed() == (False, True)
    assert seen == [(False, False)] * 4


@pytest.mark.parametrize("during_the_run", [False, True])
def test_a_users_precision_holds_in_training_and_search(during_the_run):
    if not during_the_run:
        torch.set_float32_matmul_precision("medium")
    with torch_flags_for_training():
        if during_the_run:  # as a callback would
            torch.set_float32_matmul_precision("medium")
        assert in_a_search() == (True, True) and torch.get_float32_matmul_precision() == "medium"


def test_a_user_who_has_turned_tf32_off_gets_none():
    CUDNN.allow_tf32 = False
    with torch_flags_for_training():
        assert allowed() == (False, False)


@pytest.mark.skipif(not HAS_NEWER_SETTINGS, reason="needs torch 2.9")
@pytest.mark.parametrize("choice", ["ieee", "tf32"])
@pytest.mark.parametrize("is_allowed", [False, True])
def test_so_does_a_choice_by_torchs_newer_settings(choice, is_allowed):
    MATMUL.fp32_precision = choice
    with tf32(is_allowed):
        assert MATMUL.fp32_precision == choice
