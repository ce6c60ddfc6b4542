"""Settings: every option composes, and every mistake is named before any data is read."""

import pytest
import torch
import yaml

from seq2lab.cli.main import main
from seq2lab.config.files import CONF, compose, with_defaults
from seq2lab.config.overrides import parse, quote
from seq2lab.config.schema import read_plan
from seq2lab.training.schedule import Schedule

OPTIONS = [
    f"{path.parent.relative_to(CONF).as_posix()}={path.stem}"
    for path in sorted(CONF.glob("*/**/*.yaml"))
    if path.stem not in ("files", "multihead")  # these need other settings beside them
    and path.parent.name != "fine_tuning"  # which init_from chooses
]
# What the options of the other tasks need beside them: their task, or their corpus.
BESIDE = {
    **dict.fromkeys(("data=shapes", "model/encoder=cnn", "model/encoder=pretrained"), "task=captioning"),
    **dict.fromkeys(
        ("task=summarisation", "task=transduction", "experiment=see2017"), "data.train=absent.tsv"
    ),
    "data=flickr8k": "task=captioning data.root=absent",
    "experiment=flickr8k": "data.root=absent",
    "experiment=wu2019": "data.train=absent.tsv",
    "data=mixture": "data.corpora.a.train=absent.tsv data.source_lang=en data.target_lang=fr",
    **dict.fromkeys(
        ("experiment=g2p2020", "experiment=americasnlp"),
        "~data.for_each data.corpora.a.train=absent.tsv data.target_lang=fr",
    ),
    "data=cnndm": "task=summarisation",
    "data=cmudict": "task=transduction",
}
FILES = ["data=files", f"data.train={__file__}", "data.source_lang=en", "data.target_lang=fr"]  # no corpus


def settings(*overrides):
    return read_plan(compose(list(overrides)))


def refusal(tmp_path, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["train", f"hydra.run.dir={tmp_path / 'run'}", *arguments])
    assert not (tmp_path / "run").exists()
    assert "\n" not in stop.value.code
    return stop.value.code


@pytest.mark.parametrize("option", [each for each in OPTIONS if not each.endswith("=custom")])
def test_one_changed_group_needs_no_other_override(option):
    group, name = option.split("=")
    config = compose([option, *BESIDE.get(option, "").split()])
    assert read_plan(config).trial_network.decoder
    if group not in ("experiment", "callbacks"):
        section = config["model"][group[6:]] if group.startswith("model/") else config[group]
        assert section["name"] == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model/decoder=plain", "model/attention=dot"], "plain decoder cannot use the attention"),
        (["model/attention=[dot,general]"], "-m model/attention=dot,general"),
        (["model/attention=concta"], "Did you mean concat?"),
        (["model/atention=dot"], "Did you mean model/attention?"),
        (["model.attention=dot"], "Choose it with model/attention=dot"),
        (["sweep=atention"], "Did you mean attention?"),
        (["data.weights=1"], "There is no setting data.weights. `seq2lab train --help` lists them."),
        (["+data.weights=1"], "There is no setting data.weights. Choose from"),
        (["lrr=1"], "Did you mean optimizer.lr?"),
        (["learning_rate=1"], "Did you mean optimizer.lr?"),
        (["trainer.max_epoch=1"], "Did you mean trainer.max_epochs?"),
        (["+trainer.max_epoch=1"], "Did you mean trainer.max_epochs?"),
        (["model/decoder=luong", "model.deep_output=maxuot"], "model.deep_output cannot be 'maxuot'"),
        (["model.decoder.cell=lsmt"], "Did you mean lstm?"),
        (["model.decoder.input_feeding=false"], "goes with model/decoder=luong"),
        (["model.dropout=1.5"], "model.dropout cannot be 1.5. It must be less than 1"),
        (["model.hidden_size=33"], "Make it even"),
        (["model/attention=dot", "model.encoder.hidden_size=64"], "model/attention=general"),
        (["search.beam_size=0"], "greater than or equal to 1"),
        (["optimizer.lr=nan"], "optimizer.lr cannot be nan"),
        (["trainer.batch_size=true"], "trainer.batch_size cannot be True"),
        (["trainer=3"], "trainer is a group of settings"),
        (["logger=false"], "Choose from: csv, "),
        (["model/attention=null"], "Did you mean none?"),
        (["attention=dot"], "Did you mean model/attention?"),
        (["model.encoder.cell=gru"], "model/encoder=bigru"),
        (["model.attention.name=dot"], "Choose it with model/attention=dot"),
        (["trainer.devices=[1]"], "CUDA_VISIBLE_DEVICES"),
        (["trainer.precision=8"], "bf16-mixed"),
        (["init_from="], "init_from is empty"),
        (["optimizer=sgd", "optimizer.betas=[0.9,0.9]"], "optimizer=sgd cannot use optimizer.betas"),
        (["optimizer=sgd", "+optimizer.betas=[0.9,0.9]"], "SGD cannot use optimizer.betas"),
        (
            ["scheduler=cosine", "optimizer.decay_share=0.3"],
            "scheduler=cosine cannot use optimizer.decay_share",
        ),
        (["scheduler._target_=my.Schedule", "optimizer.warmup_steps=5"], "This config cannot use"),
        (["scheduler.factor=0.3"], "It goes with scheduler=plateau"),
        (["optimizer=sgd", "optimizer._target_=torch.optim.SGD"], "Give only one of them"),
        (["trainer.profiler=simple"], "needs a plus: +trainer.profiler="),
        (["callbacks.ema.decay=0.9"], "It goes with callbacks=ema"),
        (["callbacks.stop.patience=2"], "+callbacks.stop._target_="),
        (["seed=1,2"], "Add -m"),
        (["seed", "=", "1"], "key=value"),
    ],
)
def test_a_mistake_is_named_before_any_data_is_read(tmp_path, arguments, message):
    assert message in refusal(tmp_path, *FILES, *arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimiser: {lr: 1}", "Did you mean optimizer?"),
        ("model: {dropuot: 0.1}", "Did you mean model.dropout?"),
        ("model: {decoder: {layer: 2}}", "Did you mean model.decoder.layers?"),
        ("loss: {label_smoothing: 10}", "loss.label_smoothing cannot be 10"),
        ("loss: [", "mine.yaml"),
    ],
)
def test_a_mistake_inside_an_experiment_file_is_named_too(tmp_path, text, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{text}\n", encoding="utf-8")
    assert message in refusal(tmp_path, "--config-dir", str(tmp_path), "experiment=mine")


def test_an_experiment_file_without_its_package_is_told_so(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("seed: 7", encoding="utf-8")
    assert "# @package _global_" in refusal(tmp_path, "--config-dir", str(tmp_path), "experiment=mine")


@pytest.mark.parametrize("start", ["---\n", "\ufeff", "# My study\n\n", "%YAML 1.1\r\n--- "])
def test_an_experiment_file_may_begin_as_yaml_allows(tmp_path, capsys, start):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_bytes(f"{start}# @package _global_\nseed: 7\n".encode())
    main(["train", "--config-dir", str(tmp_path), "experiment=mine", "--cfg", "job"])
    assert yaml.safe_load(capsys.readouterr().out)["seed"] == 7


@pytest.mark.parametrize(("decoder", "attention"), [("plain", "none"), ("transformer", "multihead")])
def test_a_decoder_brings_its_attention_also_into_an_experiment(decoder, attention, capsys):
    main(["train", "experiment=multi30k", f"model/decoder={decoder}", "--cfg", "job"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["attention"]["name"] == attention


def test_null_stays_null_among_paths():
    [override] = parse([quote("init_from=null,runs/a")])
    assert list(override.sweep_string_iterator()) == ["null", "'runs/a'"]


def test_a_single_run_stays_out_of_a_sweeps_folder(tmp_path):
    (tmp_path / "sweep.json").write_text("{}", encoding="utf-8")
    with pytest.raises(SystemExit, match="holds a sweep"):
        main(["train", f"hydra.run.dir={tmp_path}"])


def test_lightnings_spellings_of_devices_and_precision():
    chosen = settings("trainer.devices=[0,1]", "trainer.precision=bf16").trainer
    assert (chosen.devices, chosen.precision) == (2, "bf16-mixed")
    assert settings("trainer.devices=auto").trainer.devices == max(1, torch.cuda.device_count())


def test_the_textbook_model_has_nothing_modern():
    chosen = settings("experiment=textbook")
    network = chosen.network
    assert (network["encoder"]["name"], network["decoder"]["name"]) == ("lstm", "bahdanau")
    switches = [
        value for part in (network, network["encoder"], network["decoder"]) for value in part.values()
    ]
    assert not any(value is True for value in switches)
    assert chosen.loss.label_smoothing == chosen.search.length_penalty == 0
    assert settings("experiment=textbook", "model/attention=dot").network["attention"]["scaled"] is False


def test_a_users_corpus_does_not_get_the_phrasebooks_model():
    own, phrasebook = settings(*FILES), settings()
    assert own.network["embedding_size"] > phrasebook.network["embedding_size"]
    epochs = [
        Schedule.create(own.trainer, [1] * pairs).total_steps * 64 / pairs for pairs in (1280, 32_000, 10**6)
    ]
    assert epochs[0] > epochs[1] > epochs[2] >= 2


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("data.train=语料/my corpus=1.tsv", "语料/my corpus=1.tsv"),
        ("data.train=~/it's (2)", "~/it's (2)"),
        (r"data.train=C:\data\new\\", r"C:\data\new\\"),
        ("data.train=007", "007"),
        ("data.train=[a b.tsv, 中文.csv]", ["a b.tsv", "中文.csv"]),
        ("data.train=['a,b','c']", ["a,b", "c"]),
        ("data.train='a,b'", "a,b"),
        ("hydra.run.dir=runs/a=1,b=2", "runs/a=1,b=2"),
        ("data.columns=[英语,2]", ["英语", 2]),
        ("data.source_lang=no", "no"),
        ("data.source_lang=nan", "nan"),
        ("data.valid=null", None),
        ("logger.group=été", "été"),
        ("optimizer.lr=1e-3", 0.001),
        ("+callbacks.best.monitor=val/bleu", "val/bleu"),
        ("+callbacks.best.filename={step:06d}", "{step:06d}"),
        ("+callbacks.best.filename=s={step},b={val/bleu:.1f}", "s={step},b={val/bleu:.1f}"),
    ],
)
def test_a_value_reaches_the_config_as_it_was_typed(argument, value):
    assert parse([quote(argument)])[0].value() == value


def test_a_comma_makes_a_sweep_unless_it_is_part_of_a_files_name(tmp_path):
    argument = f"data.train={tmp_path}/é,b"
    assert parse([quote(argument)])[0].is_sweep_override()
    (tmp_path / "é,b.en").touch()
    assert parse([quote(argument)])[0].value() == f"{tmp_path}/é,b"


def test_epochs_become_optimizer_steps_and_the_last_one_validates():
    overrides = ["trainer.max_epochs=3", "trainer.batch_size=5", "trainer.accumulate_grad_batches=2"]
    schedule = Schedule.create(settings(*overrides, "trainer.val_check_interval=0.4").trainer, [1] * 95)
    assert [step for step in range(31) if schedule.validates_at(step)] == [*range(4, 30, 4), 30]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], (0.003, 400, 3)),
        (["model.hidden_size=512"], (0.0015, 400, 3)),
        (["optimizer.lr=0.01", "optimizer.warmup_steps=5", "model.layers=6"], (0.01, 5, 6)),
        (["optimizer=sgd", "scheduler=cosine"], (1.0, 400, 3)),
        (["+scheduler._target_=torch.optim.lr_scheduler.StepLR"], (0.003, None, 3)),
        (["model/encoder=bilstm"], (0.002, 100, 1)),
    ],
)
def test_a_whole_transformer_brings_its_rate_warm_up_and_depth(overrides, expected):
    config = with_defaults(compose(["model/encoder=transformer", "model/decoder=transformer", *overrides]))
    optimizer = config["optimizer"]
    assert (optimizer["lr"], optimizer.get("warmup_steps"), config["model"]["decoder"]["layers"]) == expected
