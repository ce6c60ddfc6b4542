"""A `meta` tensor has no values, so waiting for one fails, as does mixing it with the CPU's."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pretend_gpus import has_memory
from search_cases import assert_same, random_model, recombining_search
from seq2lab.errors import UserError
from seq2lab.search.batches import _report_smaller, in_batches
from seq2lab.search.beam import STEPS_BETWEEN_CHECKS, beam_search
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import Options
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Ensemble
from seq2lab.search.trace import trace_beam
from tiny import sentences

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CONSTRAINTS = {"min_length": 2, "no_repeat_ngram": 2, "prefixes": [[4], []]}


class HostTraffic(TorchDispatchMode):
    """Counts the questions that the host asks the device, giving this `answer`, and notes CPU tensors."""

    def __init__(self, answer=True):
        super().__init__()
        self.answer, self.questions, self.strays = answer, 0, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            self.questions += 1
            return self.answer
        if any(torch.is_tensor(each) and each.is_cpu and each.ndim for each in tree_leaves([args, kwargs])):
            self.strays.append(function)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("variant", ["plain", "constrained", "recombining ensemble"])
def test_off_the_cpu_a_beam_asks_only_now_and_then_whether_it_is_over(variant):
    model, source = random_model(len(variant)).to("meta"), sentences([2, 1], 6).to("meta")
    constraints = CONSTRAINTS if variant == "constrained" else {}
    scoring = Scoring.create([STEPS_BETWEEN_CHECKS + 1, 3], 1, device="meta", **constraints)
    with HostTraffic() as traffic:
        if variant == "recombining ensemble":
            finished = recombining_search(Ensemble([model, model]), source, scoring, 3, 2)
        else:
            finished = beam_search(model, source, scoring, 3, 2)
    assert (traffic.questions, traffic.strays) == (1, [])
    assert finished.tokens.shape[-1] == STEPS_BETWEEN_CHECKS + 1


def test_off_the_cpu_too_a_watcher_sees_no_step_after_the_end():
    model, source, steps = random_model(0).to("meta"), sentences([2], 6).to("meta"), []
    with HostTraffic(answer=False):  # no prefix can win
        beam_search(model, source, Scoring.create([20], device="meta"), 3, watch=steps.append)
    assert len(steps) == 1


def fill_a_gpu():
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("run_out", [fill_a_gpu, lambda: torch.empty(2**60), lambda: bytearray(2**60)])
def test_a_batch_that_runs_out_of_memory_is_split_and_retried(run_out):
    def work(indices, room=2):
        if len(indices) > room:
            run_out()
        return [10 * index for index in indices]

    lengths = {index: 1 + index % 3 for index in range(11)}
    assert in_batches(work, lengths, 8) == {index: 10 * index for index in lengths}
    with pytest.raises(UserError, match="One sentence does not fit"):
        in_batches(lambda indices: work(indices, room=0), lengths, 8)
    with pytest.raises(RuntimeError, match="size"):
        in_batches(lambda indices: torch.ones(2) + torch.ones(3), lengths, 8)


def largest_batch(device, batch_size=None, count=3000, room=3000):
    """Of sentences of 20 tokens under a beam of 5, of which the device has `room` for so many."""

    def work(indices):
        return [len(indices)] * len(indices) if len(indices) <= room else fill_a_gpu()

    lengths = dict.fromkeys(range(count), 19)
    return max(in_batches(work, lengths, batch_size, 5, device=torch.device(device)).values())


def test_batches_suit_the_device_and_its_free_memory(monkeypatch, caplog):
    has_memory(monkeypatch, total=80, free=79)
    assert (largest_batch("cpu"), largest_batch("cuda"), largest_batch("cuda", 2000)) == (128, 1024, 2000)
    has_memory(monkeypatch, total=16, free=4, cached=2)
    assert largest_batch("cuda") == 600
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert largest_batch("cuda") == 800
    assert not caplog.messages


@pytest.mark.parametrize(
    ("batch_size", "count", "room", "largest", "warnings"),
    [(1000, 3000, 3000, 400, 1), (100, 3000, 50, 50, 1), (1000, 300, 3000, 300, 0), (7, 300, 3000, 7, 0)],
)
def test_a_users_batch_size_is_never_lowered_silently(caplog, batch_size, count, room, largest, warnings):
    _report_smaller.cache_clear()
    assert largest_batch("cpu", batch_size, count, room) == largest
    assert [f"of {batch_size:,} was lowered" in line for line in caplog.messages] == [True] * warnings


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(
    "options",
    [{"n_best": 3}, {"recombine": 2}, {"search": "exact"}, {"search": "mbr", "top_k": 1}],
    ids=str,
)
def test_a_gpu_finds_what_the_cpu_does(options):
    def search(device):
        scoring = Scoring.create([11, 4], 1, device=device, **CONSTRAINTS)
        model, source = random_model(2, 12).to(device), sentences([5, 2]).to(device)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return run_search(
                model, source, scoring, Options(4, 1, **options), lambda rows: list(map(str, rows))
            )

    for both in zip(search("cuda"), search("cpu"), strict=True):
        assert_same(*both)


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_is_not_waited_for_between_the_end_tests():
    model, source = random_model(2, 12).cuda(), sentences([5, 2]).cuda()
    scoring = Scoring.create([STEPS_BETWEEN_CHECKS - 1, 3], 1, device="cuda", **CONSTRAINTS)
    torch.cuda.set_sync_debug_mode("error")
    try:
        finished = beam_search(model, source, scoring, 4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(finished.hypotheses())


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_traces_the_steps_that_the_cpu_does():
    def trace(device):
        model, source = random_model(2, 12).to(device), sentences([5]).to(device)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            steps, _ = trace_beam(model, source, Scoring.create([30], device=device), 3)
        return [[(each.parent, each.token, each.fate) for each in step] for step in steps]

    assert trace("cuda") == trace("cpu")
