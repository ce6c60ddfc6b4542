"""The page on extending, run as it stands, and what a plugin may and may not do."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import seq2lab
from interruptions import rows
from seq2lab.cli.main import main
from seq2lab.config.files import compose
from seq2lab.core.plugins import load_plugins
from tiny import TINY_DATA, TINY_RUN, result, train

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
CODE = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
PARTS = ["model/encoder=conv", "model/attention=guided"]

pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_parts.py").write_text(CODE, encoding="utf-8")
    return tmp_path / "my_parts.py"


def refusal(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return str(ending.value)


def weights(run):
    return torch.cat(
        [each.flatten() for _, each in sorted(load_file(run / "model/weights.safetensors").items())]
    )


@pytest.mark.slow
def test_the_commands_of_the_page(plugin, own_registry, capsys):
    check, sweep, compare, translate = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    load_plugins([plugin])
    exec(shlex.split(check)[2])
    own_registry()
    one_seed = sweep.replace("seed=1,2,3 trainer.max_steps=200", "seed=1")
    main([*shlex.split(one_seed)[1:], *TINY_DATA, *TINY_RUN])
    capsys.readouterr()
    own_registry()
    main(shlex.split(compare)[1:])
    printed = capsys.readouterr()
    assert "attention=cosine" in printed.out and "plugins" not in printed.out
    assert "left out" not in printed.err and "no attention maps" not in printed.err

    run = Path("runs/cosine/1")  # with three seeds, it is the fourth job
    translate = translate.partition("|")[2].replace("runs/cosine/3", run.as_posix())
    environment = os.environ | {"PYTHONPATH": str(Path(seq2lab.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(translate)],
        input=(run / "test.src").read_bytes(),
        capture_output=True,
        env=environment,
    )
    assert done.stdout.decode().splitlines() == (run / "test.hyp").read_text(encoding="utf-8").splitlines()


def test_a_run_with_the_parts_of_the_page_resumes(plugin, own_registry):
    run = train(plugin.with_name("run"), "plugins=[my_parts.py]", *PARTS, "model.encoder.kernel_size=5")
    own_registry()
    main(["train", "plugins=[my_parts.py]", f"resume={run}", "trainer.max_steps=6"])
    assert result(run)["steps"] == 6
    assert json.loads((run / "model/spec.json").read_bytes())["network"]["encoder"] == {
        "name": "conv",
        "hidden_size": 16,
        "dropout": 0.1,
        "layers": 3,
        "kernel_size": 5,
    }


def test_the_other_parts_of_the_page_pass_and_train(plugin, tmp_path):
    load_plugins([plugin])
    for kind, name in re.findall(r'register\("(\w+)", "(\w+)"\)', CODE)[1:]:
        seq2lab.check(kind, name)
    own = "model/decoder=additive", "model/output=mixture", "model.normaliser=squared"
    run = train(tmp_path / "run", "plugins=my_parts.py", *own)
    network = seq2lab.Translator.load(run, "cpu").model.network
    assert [type(each).__name__ for each in (network.decoder, network.output)] == [
        "AdditiveDecoder",
        "MixtureOfSoftmaxes",
    ]


def test_a_term_changes_the_weights_and_nothing_else_does(plugin, tmp_path):
    guided = ["plugins=[my_parts.py]", "model/attention=guided"]
    usual = weights(train(tmp_path / "concat"))
    assert torch.equal(weights(train(tmp_path / "off", *guided, "model.attention.strength=0")), usual)
    whole = weights(train(tmp_path / "on", *guided, "model.dropout=0"))
    assert not torch.allclose(whole, weights(train(tmp_path / "plain", "model.dropout=0")), atol=1e-4)
    halves = ["trainer.batch_size=4", "trainer.accumulate_grad_batches=2", "trainer.micro_batch_tokens=30"]
    parts = weights(train(tmp_path / "parts", *guided, "model.dropout=0", *halves))
    assert (parts - whole).abs().mean() < 1e-6


def test_a_stored_run_never_loads_its_plugin(plugin, tmp_path, own_registry):
    run = train(tmp_path / "run", "plugins=[my_parts.py]", *PARTS)
    own_registry()
    message = refusal("translate", run, "--input", run / "test.src")
    assert "no encoder 'conv'" in message or "no attention 'guided'" in message
    assert "--plugin FILE.py" in message
    assert f" 'plugins=[{plugin}]'" in refusal("train", f"resume={run}", "trainer.max_steps=6")
    assert f" 'plugins=[{plugin}]'" in refusal("train", "--config-path", run)
    assert "plugins=[FILE.py]" in refusal("train", f"init_from={run}")
    assert "plugins=[FILE.py]" in refusal("train", *PARTS)
    assert "my_parts" not in sys.modules


def test_a_sweep_or_an_experiment_names_its_plugin(plugin, tmp_path, own_registry, capsys):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(
        "# @package _global_\ndefaults: [override /model/encoder: conv]\nplugins: [my_parts.py]\n"
    )
    main(["train", "--config-dir", "conf", "experiment=mine", "--cfg", "job"])
    assert "kernel_size: 3" in capsys.readouterr().out
    own_registry()
    Path("mine.yaml").write_text("plugins: [my_parts.py]\ngrid: {model/encoder: [conv], seed: [1]}\n")
    main(["train", "sweep=mine.yaml", "hydra.sweep.dir=sweep", *TINY_DATA, *TINY_RUN])
    assert json.loads(Path("sweep/0/model/spec.json").read_bytes())["network"]["encoder"]["name"] == "conv"


def test_a_subclass_has_the_settings_of_its_built_in_parent(plugin):
    for kind, name, others in [
        ("encoder", "transformer", ["model/decoder=transformer"]),
        ("decoder", "transformer", ["model/encoder=transformer"]),
        ("decoder", "luong", []),
        ("attention", "local", ["model.attention_size=7"]),
    ]:
        parent = seq2lab.core.registry.lookup(kind, name).cls
        seq2lab.register(kind, f"my_{name}")(type("Mine", (parent,), {"__module__": __name__}))
        usual, mine = (compose([f"model/{kind}={each}", *others])["model"] for each in (name, f"my_{name}"))
        assert mine == usual | {kind: usual[kind] | {"name": f"my_{name}"}}


@pytest.mark.parametrize(
    ("name", "code", "arguments", "message"),
    [
        ("a.py", "import neighbour\nneighbour.fail()", [], r'a.py", line 2.*neighbour.py.*FileNotFoundError'),
        ("a.py", "def f(:", [], r"line 1.*SyntaxError"),
        ("json.py", "", [], "another module called json"),
        ("a.txt", "", [], "Name a Python file"),
        (
            "a.py",
            CODE.replace('"guided")', '"dot")'),
            [],
            "DotAttention and a.GuidedAttention are the attention",
        ),
        ("a.py", CODE.replace('("encoder"', '("encoders"'), [], "Did you mean encoder"),
        ("a.py", CODE, [*PARTS, "model.encoder.kernel_sise=5"], "Did you mean model.encoder.kernel_size"),
        ("a.py", CODE, [*PARTS, "model.encoder.kernel_size=big"], "kernel_size cannot be 'big'"),
        ("a.py", CODE, [*PARTS, "model.reverse_source=true"], "does not take reverse_source"),
        ("a.py", CODE.replace("size: int = 3", "size: int = 3, *, depth"), PARTS, "model.encoder.depth"),
    ],
    ids=range(10),
)
def test_a_mistake_in_a_plugin_is_named(plugin, name, code, arguments, message):
    Path(name).write_text(code, encoding="utf-8")
    Path("neighbour.py").write_text("def fail():\n    open('absent')\n")
    found = refusal("train", f"plugins=[{name}]", *arguments, *TINY_DATA, *TINY_RUN)
    assert re.search(message, found, re.DOTALL) and "importlib" not in found


def test_a_package_needs_no_yaml_and_a_broken_one_harms_only_its_users(plugin, tmp_path, monkeypatch):
    plugin.write_text(re.sub(r"@seq2lab.register.*", "", CODE), encoding="utf-8")
    Path("broken.py").write_text("raise ImportError('half installed')")
    Path("mine-1.0.dist-info").mkdir()
    Path("mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    Path("mine-1.0.dist-info/entry_points.txt").write_text(
        "[seq2lab.encoder]\nconv = my_parts:ConvEncoder\ngru = my_parts:ConvEncoder\nbad = broken:Encoder\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run = train(tmp_path / "run", "model/encoder=conv", "model.encoder.kernel_size=5")
    assert seq2lab.Translator.load(run, "cpu").model.network.encoder.convolutions[0].kernel_size == (5,)
    assert "are the encoder 'gru'" in refusal("train", "model/encoder=gru")
    with pytest.raises(ImportError, match="half installed"):
        main(["train", "model/encoder=bad"])


def test_importing_the_package_and_registering_need_no_framework():
    code = "import sys, seq2lab; seq2lab.register; assert not {'torch', 'hydra'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_callback_of_the_page(plugin):
    run = train(plugin.with_name("run"), "plugins=[my_parts.py]", "+callbacks.drift._target_=my_parts.Drift")
    unmoved = train(plugin.with_name("unmoved"), "optimizer.lr=1e-30")
    last, first = (
        nn.utils.parameters_to_vector(seq2lab.Translator.load(each, "cpu").model.network.decoder.parameters())
        for each in (run, unmoved)
    )
    assert float(rows(run)[-1]["val/drift"]) == pytest.approx((last - first).norm().item(), rel=1e-4)
