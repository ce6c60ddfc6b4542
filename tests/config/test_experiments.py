"""Every file of conf/experiment/ runs, and the papers' presets are their papers' models on any corpus."""

import gzip

import pytest

from interruptions import COUNTING
from seq2lab.config.files import CONF, compose
from seq2lab.config.schema import read_plan
from seq2lab.data.datasets.multi30k import PREFIXES
from seq2lab.data.prepare import prepare
from seq2lab.inference.store import load_model
from task_corpora import SHAPES, backbone, lexicon, news, photos, pretrained, write, write_news
from tiny import result, train

EXPERIMENTS = sorted(path.stem for path in (CONF / "experiment").glob("*.yaml"))
OF_OTHER_TASKS = ("americasnlp", "cmudict", "cnndm", "flickr8k", "g2p2020", "see2017", "wu2019", "xu2015")
NUMBERS = {
    "en": ["one", "two", "three", "four"],
    "de": ["eins", "zwei", "drei", "vier"],
    "fr": ["un", "deux", "trois", "quatre"],
}
TEXT = {code: [f"{a} {b} {a} {b}" for a in words for b in words] for code, words in NUMBERS.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Synthetic files under the names of the public corpora, and tables of Multi30k's stand-in."""
    folder = tmp_path_factory.mktemp("corpora")
    for code, lines in TEXT.items():
        for prefix, part in zip(PREFIXES.values(), (lines[4:], lines[:2], lines[2:4]), strict=True):
            (folder / f"{prefix}.{code}.gz").write_bytes(gzip.compress("\n".join([*part, ""]).encode()))
    table = "".join(f"{fr}\t{en}\n" for fr, en in zip(TEXT["fr"], TEXT["en"], strict=True))
    (folder / "bare.tsv").write_text(table, encoding="utf-8")
    (folder / "roles.tsv").write_text("source\ttarget\n" + table, encoding="utf-8")
    (folder / "languages.tsv").write_text("fr\ten\n" + table, encoding="utf-8")
    (folder / "alone.txt").write_text("\n".join(TEXT["fr"]), encoding="utf-8")
    captions = photos(folder / "images", 6)
    write(folder / "Flickr8k.token.txt", [row.replace("\t", "#0\t") for row in captions])
    for index, (split, flickr) in enumerate({"train": "train", "valid": "dev", "test": "test"}.items()):
        write_news(folder / f"{split}.jsonl", news()[index::3])
        write(folder / f"{split}.tsv", lexicon()[index::3])
        write(folder / f"Flickr_8k.{flickr}Images.txt", [row.split()[0] for row in captions[2 * index :: 6]])
        for code in ("de", "fr"):
            write(folder / f"{code}_{flickr}.tsv", lexicon()[index::3])
            (folder / code).mkdir(exist_ok=True)
            for ending, side in (("es", "en"), (code, code)):
                write(folder / code / f"{flickr}.{ending}", TEXT[side][index::3])
    backbone(folder / "backbone")
    return folder


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_runs(name, folder, tmp_path):
    data = {
        "shapes": SHAPES[1:],
        "files": [f"data.train={folder / ('train.tsv' if name == 'wu2019' else 'train.jsonl')}"],
        "phrasebook": COUNTING,
        "flickr8k": [f"data.root={folder}", *pretrained(folder / "backbone")],
    }.get(compose([f"experiment={name}"])["data"]["name"], [f"data.root={folder}"])
    run = train(tmp_path / "run", f"experiment={name}", "trainer.max_steps=2", data=data)
    assert result(run)["steps"] == 2
    if name in ("americasnlp", "g2p2020"):
        assert [each["tags"] for each in result(run)["by_corpus"].values()] == [["de"], ["fr"]]
    if name == "autoencoder":
        assert load_model(run).spec.target_lang == "en"
        assert (run / "test.ref").read_bytes() == (run / "test.src").read_bytes()


@pytest.mark.parametrize(
    ("name", "parts", "reversed_source"),
    [
        ("sutskever2014", ["lstm", "none", "plain", "lstm"], True),
        ("cho2014", ["gru", "none", "bahdanau", "gru"], False),
        ("bahdanau2014", ["bigru", "concat", "bahdanau", "gru"], False),
        ("luong2015", ["lstm", "local", "luong", "lstm"], True),
    ],
)
def test_a_papers_preset_has_its_parts_and_leaves_the_corpus_alone(name, parts, reversed_source):
    config, usual = compose([f"experiment={name}", "data=multi30k"]), compose(["data=multi30k"])
    model = config["model"]
    names = [model[part]["name"] for part in ("encoder", "attention", "decoder")]
    assert [*names, model["decoder"]["cell"]] == parts
    assert (model["reverse_source"], model["modern"]) == (reversed_source, False)
    assert (config["data"], config["tokenizer"]) == (usual["data"], usual["tokenizer"])


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name not in OF_OTHER_TASKS])
@pytest.mark.parametrize("decoder", ["plain", "bahdanau", "luong"])
def test_an_experiment_takes_any_recurrent_decoder(name, decoder):
    network = read_plan(compose([f"experiment={name}", f"model/decoder={decoder}"])).network
    assert network["decoder"]["name"] == decoder
    if decoder == "bahdanau" and name in ("cho2014", "bahdanau2014"):
        assert network["decoder"]["deep_output"] == "maxout"


FILES = ["data=files", "data.source_lang=fr"]


@pytest.mark.parametrize(
    ("data", "language"),
    [
        (["data.train_size=20", "data.held_out_size=2"], "en"),
        (["data=multi30k", "data.root={}"], "de"),
        ([*FILES, "data.train={}/train"], "fr"),
        ([*FILES, "data.train={}/alone.txt"], "fr"),
        ([*FILES, "data.train={}/roles.tsv"], "fr"),
        ([*FILES, "data.train={}/languages.tsv"], "fr"),
        ([*FILES, "data.train={}/bare.tsv", "data.target_lang=zu"], "fr"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1],
)
def test_the_autoencoders_targets_are_its_sources_in_any_corpus(data, language, folder):
    settings = read_plan(compose(["experiment=autoencoder", *(each.format(folder) for each in data)]))
    corpus = prepare(settings.corpus, settings.tokenizer)
    assert settings.corpus.languages[1] == language
    assert all(pair.source == pair.target for pair in corpus.valid + corpus.test)
    assert corpus.train_source.tokens.tolist() == corpus.train_target.tokens.tolist()
    if not settings.corpus.synthetic:
        assert corpus.target_tokenizer.decode([corpus.train_target[0].tolist()])[0] in TEXT[language]
