"""What makes no sense together is refused from the config alone, with a remedy."""

import os

import pytest

from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.errors import UserError

NEWS, PICTURES = f"task=summarisation data.train={os.devnull}", "task=captioning"


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ("task=summarisation", "data.train=news.jsonl"),
        ("task=transduction", "data.features_column=3"),
        ("task=captioning data=files", "data.images=FOLDER"),
        ("experiment=flickr8k", "needs data.root"),
        ("data=shapes", "task=captioning"),
        ("data=cnndm", "task=summarisation"),
        ("data=cmudict", "task=transduction"),
        ("model/encoder=cnn", "task=captioning"),
        (f"{PICTURES} data=phrasebook", "data=shapes"),
        (f"{PICTURES} model/encoder=bilstm", "model/encoder=cnn or pretrained"),
        (f"{PICTURES} model/output=copy", "model/output=softmax"),
        (f"{PICTURES} model.share_embeddings=true", "share_embeddings=false"),
        (f"{PICTURES} model/attention=local", "Choose another"),
        (f"{PICTURES} model.reverse_source=true", "reverse_source=false"),
        (f"{PICTURES} model.encoder.grid=5", "picture_size 20, 40 or 80"),
        (f"{PICTURES} +data.autoencode=true", "Remove it"),
        (f"{NEWS} model/attention=none", "model/output=softmax"),
        (f"{NEWS} model/decoder=plain", "model/output=softmax"),
        (f"{NEWS} tokenizer.shared=false", "tokenizer.shared=true"),
        (f"{NEWS} tokenizer=word", "tokenizer=bpe"),
        (f"{NEWS} search.split_sentences=true", "never split"),
        (f"{NEWS} trainer.batch_size=4 trainer.batch_tokens=99", "set the other to null"),
        (f"{NEWS} data.features_column=3", "task=transduction"),
        (f"{NEWS} data.images=photos", "task=captioning"),
        (f"{PICTURES} +data.max_ratio=3", "a picture has none"),
        (
            f"task=transduction data.train={os.devnull} data.features_column=3 tokenizer=char",
            "tokenizer=symbols",
        ),
        ("data=files data.train=news.jsonl", "task=summarisation"),
        ("+data.max_source_tokens=9", "task=summarisation"),
        ("loss.coverage=1 model/attention=none", "choose an attention"),
        ("model.context_gate=true model/decoder=transformer", "context_gate=false"),
    ],
)
def test_a_senseless_pairing_is_refused(overrides, remedy):
    with pytest.raises(UserError, match=remedy):
        assert read_plan(compose(overrides.split())).trial_network


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        (NEWS, (None, 1500)),
        (f"{NEWS} trainer.batch_size=4", (4, None)),
        ("trainer.batch_tokens=99", (None, 99)),
    ],
)
def test_the_size_of_batch_that_is_typed_takes_the_place_of_the_other(overrides, size):
    assert read_plan(compose(overrides.split())).trainer.step_size[:2] == size


@pytest.mark.parametrize("task", [NEWS, PICTURES, f"task=transduction data.train={os.devnull}"])
@pytest.mark.parametrize(
    "choice", ["model/decoder=transformer", "model/attention=coverage", "model/attention=dot"]
)
def test_a_typed_part_wins_over_the_tasks(task, choice):
    group, _, name = choice.removeprefix("model/").partition("=")
    assert read_plan(compose([*task.split(), choice])).network[group]["name"] == name
