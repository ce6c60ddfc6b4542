"""What pyproject.toml lets pip install."""

import ast
import sys
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

tomllib = pytest.importorskip("tomllib", reason="new in Python 3.11")

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [line for name, lines in PROJECT["optional-dependencies"].items() if name != "dev" for line in lines]
ADMITTED = {
    canonicalize_name(each.name): each.specifier
    for each in map(Requirement, [*EXTRAS, *PROJECT["dependencies"]])
}


def test_every_imported_package_is_declared():
    imported = set()
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"seq2lab"}:
        assert ADMITTED.keys() & map(canonicalize_name, providers.get(module, [module])), module


def test_every_requirement_has_a_floor_and_admits_the_tested_release():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    tested = dict(line.partition(";")[0].split("==") for line in lines if "==" in line)
    for name, releases in ADMITTED.items():
        assert "0" not in releases, name
        assert tested.get(name, version(name)) in releases, name


@pytest.mark.parametrize(
    ("name", "release"), [("lightning", "2.6.2"), ("lightning", "2.6.3"), ("sentencex", "1.0.11")]
)
def test_a_harmful_release_is_excluded(name, release):
    assert release not in ADMITTED[name]


def test_a_library_whose_private_parts_are_used_is_capped():
    for name in ("hydra-core", "lightning", "sacrebleu", "submitit", "torch", "wandb", "wandb-workspaces"):
        assert f"{version(name).partition('.')[0]}.999" not in ADMITTED[name], name


def test_one_persons_packages_are_pinned():
    for name in ("noto-cjk-sans-jp-regular", "rouge-score-rs"):
        assert str(ADMITTED[name]) == f"=={version(name)}"
