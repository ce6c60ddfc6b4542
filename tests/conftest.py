import gc
import os
import sys
from functools import cache

import pytest
from hydra.core.config_store import ConfigStore
from recorded_graphs import record_graphs
from sweep_jobs import start_job

from seq2lab.core import registry
from seq2lab.core.plugins import is_loaded
from task_runs import train_task
from tiny import train


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test reaches an outside service or the user's own folders, even where the user is logged in."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("WANDB_", "SEQ2LAB_", "SLURM_")):
                patch.delenv(name)
        for name in ("SEQ2LAB_CACHE", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "NETRC"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("OMP_NUM_THREADS", "1")  # tiny models gain nothing from threads
        patch.setenv("TQDM_DISABLE", "1")  # what a test prints must not depend on how busy the machine is
        patch.setattr("seq2lab.core.progress.DELAY", 3600)
        patch.setattr("seq2lab.sweeps.job_command.Popen", start_job)
        import torch

        if torch.cuda.is_available():  # deterministic runs need it, and torch may read it only once
            patch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.set_num_threads(1)
        gc.freeze()  # as the command does after its imports, so that no collection walks the libraries
        yield


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a finished, barely trained English to French run. Copy it before changing it."""
    return train(tmp_path_factory.mktemp("tiny") / "run", "trainer.max_steps=60", "optimizer.lr=0.02")


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """`run_of("captioning")` is like `tiny_run`, for another task. It is trained at its first use."""
    return cache(lambda task: train_task(task, tmp_path_factory.mktemp(task) / "run"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def graph_device(request, monkeypatch):
    """A device with graphs. On the CPU they are recordings."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    if request.param == "cpu":
        record_graphs(monkeypatch)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield torch.device(request.param)


@pytest.fixture
def own_registry(tmp_path):
    """Forgets the test's parts and plugins: at its end, and when called, as a new process would."""
    parts = {
        kind: {name: registry.lookup(kind, name) for name in registry.names(kind)} for kind in registry._PARTS
    }
    path = list(sys.path)

    def forget():
        for kind, known in parts.items():
            registry._PARTS[kind] = dict(known)
        for file in tmp_path.glob("*.py"):
            if is_loaded(file.resolve()):
                del sys.modules[file.stem]
        sys.path[:] = path
        ConfigStore.instance().repo.pop("model", None)

    yield forget
    forget()
