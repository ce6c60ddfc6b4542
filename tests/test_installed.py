"""The wheel, away from the checkout, with an attention package made from the manual's own words."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tiny import TINY_DATA, TINY_RUN

ROOT = Path(__file__).parents[1]


def unpack_wheel(project, site):
    """As pip would install it, without asking an index for anything."""
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site], cwd=project, check=True
    )
    (wheel,) = site.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    wheel.unlink()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    site, plugin, elsewhere = (tmp_path_factory.mktemp(name) for name in ("site", "plugin", "elsewhere"))
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    code, entry_points = (
        re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "toml")
    )
    (plugin / "my_parts").mkdir()
    files = {
        "my_parts/__init__.py": code,
        "my_parts/cosine.yaml": "sharpness: 5.0\n",
        "pyproject.toml": f'[project]\nname = "my-parts"\nversion = "1.0"\n{entry_points}',
    }
    for name, text in files.items():
        (plugin / name).write_text(text, encoding="utf-8")
    unpack_wheel(ROOT, site)
    unpack_wheel(plugin, site)

    def run(*arguments, text=""):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=elsewhere, env=environment, input=text.encode(), capture_output=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    assert run("-c", "import seq2lab; print(seq2lab.__file__)").startswith(str(site))
    return run


def test_the_wheel_runs_a_sweep_with_an_outside_attention_and_translates(python, tmp_path):
    sweep = ["sweep=attention", "model/attention=cosine,dot", "seed=1", f"hydra.sweep.dir={tmp_path}"]
    printed = python("-m", "seq2lab", "train", *sweep, *TINY_DATA, *TINY_RUN)
    assert "attention=cosine" in printed.partition("Variant")[2]
    assert "attention=cosine" in python("-m", "seq2lab", "compare", tmp_path)
    spec = json.loads((tmp_path / "0/model/spec.json").read_bytes())
    assert spec["network"]["attention"] == {"name": "cosine", "sharpness": 5.0}
    source, expected = ((tmp_path / f"0/test.{kind}").read_text(encoding="utf-8") for kind in ("src", "hyp"))
    assert python("-m", "seq2lab", "translate", tmp_path / "0", "--device", "cpu", text=source) == expected


def test_the_wheel_has_every_sweep(python):
    listing = python("-m", "seq2lab", "train", "--help").partition("\nsweep: ")[2].splitlines()[0]
    assert listing.split(", ") == sorted(path.stem for path in ROOT.glob("sweeps/*.yaml"))


def test_the_contract_tests_find_an_outside_attention(python):
    tests = ROOT / "tests/models/test_contract.py"
    printed = python("-m", "pytest", "-q", "-p", "no:cacheprovider", tests, "-k", "cosine and bilstm")
    assert " passed" in printed and "failed" not in printed


@pytest.mark.slow
def test_a_tiny_form_of_the_tutorial_runs_in_a_kernel(python, tmp_path, monkeypatch):
    pytest.importorskip("nbclient")
    notebook = json.loads((ROOT / "docs/tutorial.ipynb").read_bytes())
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook["cells"])
    [parameters] = [cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", [])]
    tiny = ["data.train_size=300", "data.held_out_size=20", "model.hidden_size=16", "trainer.batch_size=8"]
    parameters["source"] += [
        f"\nSETTINGS += {tiny}\nLONG = SHORT = ['trainer.max_steps=4']\nSEEDS = [1]\nBUDGET = 9",
        "\nimport seq2lab.core.progress\nseq2lab.core.progress.DELAY = 0",
    ]
    monkeypatch.delenv("TQDM_DISABLE")
    (path := tmp_path / "tutorial.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
    python("-c", "from nbclient.cli import main; main()", "--inplace", path)  # as `jupyter execute`
    outputs = [
        output for cell in json.loads(path.read_bytes())["cells"] for output in cell.get("outputs", [])
    ]
    errors = "".join("".join(output["text"]) for output in outputs if output.get("name") == "stderr")
    assert all(
        re.search(r"\[\d+:\d\d", line) for line in errors.splitlines() if line.strip()
    )  # only progress
    assert "Training:" in str(outputs)  # the progress bar
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    pages = [
        "".join(output["data"]["text/html"]) for output in outputs if "text/html" in output.get("data", {})
    ]
    assert pages[0].startswith("<iframe") and "attention=mine" in pages[1]
    assert pages[-1].startswith("<iframe") and "faithful" in pages[-1]
