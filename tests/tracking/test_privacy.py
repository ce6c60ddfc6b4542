"""What a stand-in for W&B receives of a user's own corpus, unasked and asked, and the rule behind it."""

import gzip
import hashlib
import os
import re
import socket
import sys
from pathlib import Path

import pytest
import yaml
from lightning import Callback
from lightning.pytorch.loggers import WandbLogger
from PIL import Image

from made_up_runs import make_sweep
from seq2lab.cli.main import main
from seq2lab.config.files import CONF
from seq2lab.core.commands import command
from seq2lab.data.datasets import multi30k
from seq2lab.tracking.privacy import WITHHELD, Privacy, public_config, public_scores
from task_runs import train_task
from tiny import result, train
from wandb_records import KEY, paste, read_run, received, stand_in

server = pytest.fixture(stand_in, name="server")
PHRASEBOOK = {"data": {"name": "phrasebook"}, "model": {"attention": {"name": "dot"}}, "seed": 1}
OWN = PHRASEBOOK | {"data": {"name": "files", "train": "/home/ann/my letters.tsv", "split_seed": 0}}
PICTURE = b"\x89PNG"
CALLBACK = f"+callbacks.mine._target_={__name__}.UsesTheLogger"


class UsesTheLogger(Callback):
    """As Lightning's documentation of WandbLogger shows it."""

    def on_train_start(self, trainer, module):
        assert isinstance(trainer.logger, WandbLogger)
        trainer.logger.watch(module, log_freq=1)
        trainer.logger.experiment.log({"direct": 7})
        trainer.logger.log_hyperparams({"note": "secretnote"})
        module.logger.log_image("drawing", [Image.new("RGB", (4, 4))], caption=["secretcaption"])


def train_on_own_corpus(tmp_path, monkeypatch, *overrides):
    """Every word and name that is the user's has "secret" in it."""
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    corpus = tmp_path / "secretfile.csv"
    rows = "".join(f"secretsource{n} secretword,secrettarget{n}{' secretword' * 3}\n" for n in range(120))
    corpus.write_text("secretleft,secretright\n" + rows, encoding="utf-8")
    data = ["data=files", f"data.train={corpus}", "data.columns=[secretleft,secretright]"]
    data += ["data.source_lang=en", "data.target_lang=fr", "data.held_out_size=5", "tokenizer=word"]
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "secretprogram"), "train", *data])
    return train(tmp_path / "secretrun", "logger=wandb", "validation.maps=1", CALLBACK, *overrides, data=data)


def has_everything(server):
    parts = [
        "secretsource",
        "secrettarget",
        "secretfile.csv",
        "secretleft",
        "secretrun",
        "secretnote",
        "secretcaption",
    ]
    return PICTURE in received(server) and all(part.encode() in received(server) for part in parts)


def test_unasked_only_numbers_go_and_the_printed_command_sends_the_rest(
    tmp_path, server, monkeypatch, capsys
):
    monkeypatch.delenv("WANDB_X_DISABLE_MACHINE_INFO")  # It would hide the metadata that is to be tested.
    folder = train_on_own_corpus(tmp_path, monkeypatch)
    (run,) = server.runs.values()
    assert run.summary["test/bleu"] == result(folder)["test"]["bleu"]
    assert (run.config["data"]["name"], run.config["data"]["train"]) == ("files", WITHHELD)
    losses = run.curve("val/loss")
    assert losses
    logged = {key for row in run.history for key in row}
    assert "direct" in logged and any(key.startswith("gradients/") for key in logged)
    for private in ("secret", tmp_path.name, sys.prefix, f'"{socket.gethostname()}"', "requirements.txt"):
        assert private.encode() not in received(server)
    assert PICTURE not in received(server)

    (line,) = [line for line in "".join(capsys.readouterr()).splitlines() if "logger.mode=online" in line]
    paste(line.partition("run: ")[2])
    assert has_everything(server)
    assert (list(server.runs.values()), run.name, run.exit_code) == ([run], "secretrun", 0)
    assert run.curve("val/loss") == losses
    assert run.summary["test/bleu"] == result(folder)["test"]["bleu"]


def test_asked_everything_goes(tmp_path, server, monkeypatch):
    folder = train_on_own_corpus(tmp_path, monkeypatch, "logger.mode=online")
    assert has_everything(server)
    assert not list(folder.glob("wandb/offline-run-*"))


def test_the_phrasebook_sends_its_text_and_no_path(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder = train(tmp_path / "mine", "logger=wandb", "validation.maps=1")
    (run,) = server.runs.values()
    assert run.name == "mine" and WITHHELD.encode() not in received(server)
    sentence = min((folder / "valid.src").read_text(encoding="utf-8").splitlines(), key=len)
    assert sentence.encode() in received(server) and PICTURE in received(server)
    assert tmp_path.name.encode() not in received(server)
    assert not list(folder.glob("wandb/offline-run-*"))


def test_the_shapes_send_their_pictures_and_no_path(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder = train_task(
        "captioning", tmp_path / "run", "logger=wandb", "validation.maps=1", "trainer.max_steps=2"
    )
    assert read_run(folder).images[0].read_bytes() in received(server)
    assert b'["picture","reference","caption"]' in received(server)
    assert b"reference_length" in received(server) and WITHHELD.encode() not in received(server)
    for private in (tmp_path.name, os.environ["SEQ2LAB_CACHE"]):
        assert private.encode() not in received(server)


def test_a_users_pictures_wait_in_the_offline_log(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for number in range(8):
        Image.new("RGB", (900, 300), (30 * number, 0, 0)).save(tmp_path / f"secret{number}.png")
    rows = "".join(f"secret{number}.png,a secretword of kind {number}\n" for number in range(8))
    (tmp_path / "captions.csv").write_text("file_name,caption\n" + rows, encoding="utf-8")
    data = [
        "task=captioning",
        "data=files",
        f"data.train={tmp_path / 'captions.csv'}",
        "data.held_out_size=2",
    ]
    folder = train(tmp_path / "run", "logger=wandb", "validation.maps=1", "trainer.max_steps=1", data=data)
    assert PICTURE not in received(server) and b"secret" not in received(server)
    (waiting,) = folder.glob("wandb/offline-run-*")
    assert next(waiting.glob("files/media/images/val/*.png"))
    (table,) = [each for each in read_run(folder).artifacts if "samples" in each["name"]]
    pictures = [each["local_path"] for each in table["manifest"]["contents"] if each["path"].endswith(".png")]
    assert [Image.open(path).size for path in pictures] == [(256, 85)] * 2


@pytest.mark.parametrize("corpus", ["files", "phrasebook"])
def test_a_comparison_follows_the_same_rule(tmp_path, server, monkeypatch, corpus):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for module in ("page", "plots"):
        monkeypatch.setattr(f"seq2lab.report.comparison.{module}.plot_files", lambda *_, **__: {})
    monkeypatch.setattr("seq2lab.cli.compare.attention_maps", lambda record: [])
    private = corpus == "files"
    test = tuple(f"secretword {n} a b c" for n in range(40))
    sweep = make_sweep(tmp_path / "secretsweep", {"secretvariant": 0.1, "base": 0.5}, seeds=[1], test=test)
    for job in sweep.glob("*/config.yaml"):
        config = yaml.safe_load(job.read_bytes())
        config["data"] |= {"name": corpus, "train": "secret.tsv" if private else None}
        job.write_text(yaml.safe_dump(config), encoding="utf-8")
        (job.parent / "model").mkdir()
        (job.parent / "model" / "source.spm").write_text("secretvocabulary", encoding="utf-8")
    main(["compare", str(sweep), "--wandb", "--html=page.html", *["--log-model"] * private])
    assert b"test_bleu" in received(server)
    assert tmp_path.name.encode() not in received(server)
    if private:
        assert b"secret" not in received(server)
        paste(command("wandb", "sync", *tmp_path.glob("wandb/comparisons/*/wandb")))
        assert b"secretsweep-model" in received(server)
    assert b"secretword" in received(server) and b"secretvariant" in received(server)


@pytest.mark.parametrize(
    ("config", "public"),
    [
        (PHRASEBOOK, True),
        ({"data": {"name": "multi30k", "root": None}, "resume": "runs/a"}, True),
        ({"data": {"name": "multi30k", "root": "/no/such/folder"}}, False),
        ({"data": {"name": "shapes"}}, True),
        *(({"data": {"name": name}}, False) for name in ("flickr8k", "cnndm", "cmudict")),
        (OWN, False),
        (PHRASEBOOK | {"init_from": "letters"}, False),
        ({"data": {"name": "multi30k", "test": ["mine.tsv"]}}, False),
        ({"data": {"name": "a_later_corpus"}}, False),
        ({}, False),
    ],
)
def test_text_is_public_only_for_a_built_in_corpus_alone(config, public):
    assert Privacy({Path("run"): config}).text_is_public == public
    assert not Privacy({Path("run"): config, Path("other"): OWN}).text_is_public


def test_a_local_multi30k_is_public_only_if_each_file_that_is_read_has_its_checksum(tmp_path, monkeypatch):
    def is_public(source):
        data = {"name": "multi30k", "root": str(tmp_path), "source_lang": source, "target_lang": "en"}
        return Privacy({Path("run"): {"data": data}}).text_is_public

    for name in multi30k.SHA256:
        (tmp_path / name).write_bytes(gzip.compress(f"a line of {name}\n".encode()))
    assert not is_public("de")
    for path in tmp_path.glob("*.gz"):
        monkeypatch.setitem(multi30k.SHA256, path.name, hashlib.sha256(path.read_bytes()).hexdigest())
    assert is_public("de") and is_public("fr")
    (tmp_path / "val.de.gz").write_bytes(gzip.compress(b"my own line\n"))
    assert is_public("fr") and not is_public("de")
    (tmp_path / "train.fr").write_text("my own line\n", encoding="utf-8")
    assert not is_public("fr")


def test_only_listed_settings_keep_their_text():
    config = {
        "data": {"name": "files", "source_lang": "pt-BR", "target_lang": "diagnosis", "columns": [0, "a"]}
        | {"test": {"a": 1}, "split_seed": 3, "valid": None, "a_later_setting": "x"},
        "model": {"encoder": {"name": "bilstm", "backbone": "my/model", "cell": "/a/path"}},
    }
    assert public_config(config) == {
        "data": {"name": "files", "source_lang": "pt-BR", "target_lang": WITHHELD, "columns": WITHHELD}
        | {"test": WITHHELD, "split_seed": 3, "valid": None, "a_later_setting": WITHHELD},
        "model": {"encoder": {"name": "bilstm", "backbone": WITHHELD, "cell": WITHHELD}},
    }
    scores = {"test/bleu": 1.0, "test_2/bleu": 2.0, "test/signature": "tok:13a", "parameters": 5}
    scores |= {"test/first_sentences.rouge1": 40.0, "valid/new_ngrams.2": 3.0}
    assert public_scores(scores | {"test_2/name": "letters", "letters/bleu": 2.0}) == scores


@pytest.mark.parametrize(
    "choice",
    [f"{group}={path.stem}" for group in ("data", "task") for path in sorted(CONF.glob(f"{group}/*.yaml"))]
    + ["experiment=flickr8k"],
)
def test_no_default_is_withheld(choice, capsys):
    main(["train", choice, "--cfg", "job", "--resolve"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert public_config(config) == config


@pytest.mark.parametrize(
    ("config", "name", "expected"),
    [
        (OWN, "attention=dot seed=2", "attention=dot seed=2"),
        (OWN, "2026-01-02_03-04-05_ab12", "2026-01-02_03-04-05_ab12"),
        (OWN, "letters", "CODE"),
        (OWN, "ward=7", "CODE"),
        (OWN, "data.train=2024 data.split_seed=1", "CODE data.split_seed=1"),
        (OWN, "data.train=/home/ann/my letters.tsv seed=2", "CODE seed=2"),
        (PHRASEBOOK, "my first try", "my first try"),
        (PHRASEBOOK | {"data": {"name": "multi30k", "root": "/a/b"}}, "data.root=b seed=1", "CODE seed=1"),
    ],
)
def test_a_name_loses_its_private_words(config, name, expected):
    assert re.sub(r"private-\w{8}", "CODE", Privacy({Path("study/0"): config}).name(name)) == expected


def test_seeds_share_a_code_and_variants_do_not():
    def code(job, name):
        return Privacy({Path("study", job): OWN}).name(name).split()[0]

    assert code("0", "small seed=1") == code("1", "small seed=2") != code("2", "large seed=1")
