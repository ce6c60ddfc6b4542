"""The back end's own bookkeeping, against a stand-in for the parts of torch.cuda that it calls."""

import gc
import itertools
import logging
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch

from seq2lab.accelerate.cuda import graphs
from seq2lab.accelerate.cuda.graphs import Graphs
from seq2lab.accelerate.cuda.graphs.backends import CaptureFailed, CudaBackend

CPU, TOTAL = torch.device("cpu"), 100


class Stream:
    device_index = 1

    def wait_stream(self, other):
        pass


@pytest.fixture
def card(monkeypatch):
    """A GPU of 100 bytes, on which `card.work(x)` takes a byte for each number, and a graph keeps them."""
    card, streams = (
        SimpleNamespace(free=TOTAL, pool=0, peak=0),
        itertools.cycle([Stream() for _ in range(32)]),
    )
    card.work = lambda x: setattr(card, "peak", len(x)) or -x
    card.is_capturing = False

    @contextmanager
    def capture(*given, **options):
        card.peak, card.is_capturing = 0, True
        yield
        card.pool, card.is_capturing = max(card.pool, card.peak), False

    def nothing(*given, **options):
        pass

    answers = {
        "Stream": lambda device: next(streams),
        "current_stream": lambda device: Stream(),
        "stream": nullcontext,
        "graph": capture,
        "CUDAGraph": lambda: SimpleNamespace(replay=nothing, capture_begin=nothing, capture_end=nothing),
        "graph_pool_handle": lambda: (0, 7),
        "get_device_properties": lambda device: SimpleNamespace(total_memory=TOTAL),
        "mem_get_info": lambda device: (card.free - card.pool, TOTAL),
        "memory_reserved": lambda device: card.pool,
        "memory_allocated": lambda device: 0,
        "max_memory_allocated": lambda device: card.peak,
        **dict.fromkeys(("reset_peak_memory_stats", "get_sync_debug_mode", "set_sync_debug_mode"), nothing),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(gc, "collect", nothing)
    monkeypatch.setattr(CudaBackend, "_live", WeakSet())
    monkeypatch.setitem(graphs.BACKENDS, "cpu", CudaBackend)
    return card


def with_graphs(card, sizes):
    call = Graphs(card.work, CPU, "The part", [])
    for size in sizes * 3:
        call(torch.ones(size))
    return call


@pytest.mark.parametrize(
    ("free", "sizes", "pool"),
    [(100, [20], 20), (100, [30], 0), (100, [30, 10], 10), (100, [95, 10], 0), (30, [20], 0)],
)
def test_a_graph_must_fit_its_share_and_leave_room_for_eager_calls(card, caplog, free, sizes, pool):
    card.free = free
    with caplog.at_level(logging.INFO, "seq2lab"):
        call = with_graphs(card, sizes)
    assert (card.pool, len(call)) == (pool, bool(pool))
    assert ["do not fit" in line for line in caplog.messages] == [True] * (len(sizes) > len(call))


def test_the_searchs_graphs_leave_room_for_training(card):
    training = with_graphs(card, [95])
    assert (len(training), len(with_graphs(card, [10]))) == (0, 0)


def test_no_two_live_back_ends_share_a_stream(card):
    kept = [CudaBackend(CPU)]
    assert all(CudaBackend(CPU).stream is not kept[0].stream for _ in range(40))
    kept += [CudaBackend(CPU) for _ in range(33)]
    assert len({each.stream for each in kept[:32]} - {None}) == 32
    assert [each.has_room(0) for each in kept[31:]] == [True, False, False]


@pytest.mark.parametrize("name", ["_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_failed_capture_gives_its_pool_back_once(card, monkeypatch, name, has_ended):
    """The second name is that of torch 2.6 and 2.7."""

    def end(device, pool):
        if has_ended:
            raise RuntimeError("not currently recording to mempool_id")
        card.is_capturing = False

    released = []
    monkeypatch.delattr(torch._C, "_cuda_endAllocateToPool", raising=False)
    monkeypatch.setattr(torch._C, name, end, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_releasePool", lambda *given: released.append(given), raising=False)
    with pytest.raises(CaptureFailed, match="size"):
        CudaBackend(CPU).capture(lambda: torch.ones(2) + torch.ones(3))
    assert (card.is_capturing, released) == ((True, []) if has_ended else (False, [(1, (0, 7))]))
