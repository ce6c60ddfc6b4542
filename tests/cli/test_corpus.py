import json

import pytest
import yaml

from seq2lab.cli.main import main
from seq2lab.config.files import CONF
from seq2lab.data.corpora import Files
from seq2lab.data.kinds import TASKS
from seq2lab.data.splits import split
from task_corpora import inflections, news, photos, write, write_news

ROWS = [
    "Green tea.\tThe\u0301  vert.",
    "Nothing.\t",
    "Green tea.\tThé vert.",
    "Paris\tparis",
    "Yes.\t" + "oui " * 30,
]


@pytest.fixture
def corpus(tmp_path, capsys):
    def run(*options, rows=ROWS):
        (tmp_path / "a.tsv").write_text("\n".join(rows), encoding="utf-8")
        main(["corpus", str(tmp_path / "a.tsv"), "--source-lang", "en", "--target-lang", "fr", *options])
        return capsys.readouterr()

    return run


def test_dump_prints_what_training_keeps(corpus):
    out, err = corpus("--dump")
    tea = {"source": "Green tea.", "target": "Thé vert."}
    assert [json.loads(line) for line in out.splitlines()] == [
        tea,
        tea,
        {"source": "Paris", "target": "paris"},
    ]
    assert "2 dropped: 1 blank, 1 length ratio" in err
    assert len(corpus("--dump", "--max-ratio", "20").out.splitlines()) == 4
    assert json.loads(corpus("--dump", "--max-length", "1", "--columns", "2,1").out)["source"] == "paris"


def test_json_report(corpus, tmp_path):
    (tmp_path / "b.csv").write_text("en,fr\nNew.,Thé vert !\nYes.,Oui.\n", encoding="utf-8")
    report = json.loads(corpus("--json", "--test", str(tmp_path / "b.csv")).out)
    assert (report["pairs"], report["kept"]) == (5, 1)
    assert {reason: found["lines"] for reason, found in report["dropped"].items()} == {
        "blank": [2],
        "length ratio": [5],
        "whose target is in the validation or test set": [1, 3],
    }
    assert (report["duplicates"]["lines"], report["copies"]["lines"]) == ([3], [4])
    sides = {"count": 1, "lines": [3], "targets": {"count": 1, "lines": [2]}}
    assert report["overlap"] == [{"split": "test", "pairs": 2, "with": "train", **sides}]
    assert "data.max_ratio=16 keeps" in report["refusal"]


def test_two_files_of_any_names(tmp_path, capsys):
    for name, text in {
        "in.txt": "<talkid>1</talkid>\nA cat.\n",
        "out": "<talkid>1</talkid>\nUn chat.\n",
    }.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    command = ["corpus", "--source-lang=en", "--target-lang=fr", f"--source-file={tmp_path / 'in.txt'}"]
    main([*command, f"--target-file={tmp_path / 'out'}", "--dump"])
    assert json.loads(capsys.readouterr().out) == {"source": "A cat.", "target": "Un chat."}
    with pytest.raises(SystemExit, match="both --source-file and --target-file"):
        main(command)


@pytest.mark.parametrize(
    ("valid", "leaks"),
    [("the dog 1 runs\tle chien 7 court\nThe  dog 2 runs.\t\n", 4), (None, 0)],
    ids=["some", "all"],
)
def test_leaks_are_those_that_training_finds(corpus, tmp_path, valid, leaks):
    rows = [f"The dog {n} runs.\tLe chien {n} court." for n in range(30)] + ["The dog 1 runs.\t"]
    paths = {name: tmp_path / f"{name}.tsv" for name in ("valid", "test")}
    paths["valid"].write_text(valid or "\n".join(rows), encoding="utf-8")
    paths["test"].write_text("The dog 3 runs!\tLe chien 3 court !\n", encoding="utf-8")
    report = json.loads(
        corpus("--json", *(f"--{name}={path}" for name, path in paths.items()), rows=rows).out
    )
    files = {name: str(path) for name, path in (paths | {"train": tmp_path / "a.tsv"}).items()}
    splits = split(Files(source_lang="en", target_lang="fr", **files), tmp_path)[0]
    assert report["kept"] == splits.train_size == 30 - leaks
    assert {reason: found["count"] for reason, found in report["dropped"].items()} == splits.dropped
    assert [found["count"] for found in report["overlap"][:2]] == [2 if valid else 31, 1]


def test_the_report_is_safe_for_a_terminal(corpus):
    out = corpus(rows=["\x1b[2JHello\u202e\t<b>Salut</b>", *ROWS]).out
    assert "6 pairs, English to French" in out
    assert "French:  <b>Salut</b>" in out
    assert "would keep 4 pairs; 2 dropped" in out
    assert not {"\x1b", "\u202e"} & set(out)


@pytest.mark.parametrize("option", [["--max-length", "0"], ["--max-ratio", "0.5"], ["--columns", "1"]])
def test_a_bad_option_is_named(corpus, option):
    with pytest.raises(SystemExit, match=option[0]):
        corpus(*option)


def test_the_tasks_are_those_of_training():
    configs = {path.stem: yaml.safe_load(path.read_bytes()) for path in (CONF / "task").glob("*.yaml")}
    kinds = {name: config.get("task", config)["source"] for name, config in configs.items()}
    assert kinds == {task.name: task.kind for task in TASKS.values()}


def printed(capsys, *arguments):
    main(["corpus", *map(str, arguments)])
    return capsys.readouterr().out


def test_documents_are_read_and_filtered_as_training_does(tmp_path, capsys):
    records = [{"title": "News", **record, "article": record["article"] * 40} for record in news(20)]
    command = [write_news(tmp_path / "news.jsonl", records), "--task", "summarisation"]
    report = json.loads(printed(capsys, *command, "--json"))
    assert (report["kept"], report["refusal"], report["misaligned"]) == (20, None, None)
    assert report["first_pairs"][0]["target"] == records[0]["summary"]
    assert "article" in printed(capsys, *command).splitlines()[1]
    dumped = printed(capsys, "--dump", command[0], "task=summarisation", "data.columns=[summary,title]")
    assert json.loads(dumped.splitlines()[0]) == {"source": records[0]["summary"], "target": "News"}


def test_a_table_of_forms_needs_its_tags_and_may_share_targets_with_a_test_set(tmp_path, capsys):
    rows = inflections(10)
    command = [write(tmp_path / "forms.tsv", rows), "--task=transduction"]
    with pytest.raises(SystemExit, match=r"data\.features_column=3"):
        printed(capsys, *command)
    lemma, form, tags = rows[1].split("\t")
    dumped = printed(capsys, *command, "data.features_column=3", "--dump").splitlines()
    assert json.loads(dumped[1]) == {"source": lemma, "target": form, "tags": tags}
    test = write(tmp_path / "test.tsv", [rows[0], f"other\t{form}\t{tags}"])
    assert "would keep 29 pairs" in printed(capsys, *command, "--features-column=3", f"--test={test}")
    with pytest.raises(SystemExit, match=r"data\.split_seed acts only in training"):
        printed(capsys, *command, "data.split_seed=1")


def test_pictures_are_checked_and_known_by_their_content(tmp_path, capsys):
    (folder := tmp_path / "photos").mkdir()
    rows = photos(folder, 4)
    (folder / "copy.png").write_bytes((folder / "train-00001.png").read_bytes())
    command = [write(tmp_path / "captions.tsv", rows), "--task=captioning", f"--images={folder}"]
    test = write(tmp_path / "test.tsv", ["copy.png\tthe same scene"])
    out = printed(capsys, *command, f"--test={test}")
    assert "would keep 6 pairs; 2 dropped" in out and "train-00001.png" in out
    (folder / "train-00002.png").write_text("no picture")
    with pytest.raises(SystemExit, match=r"train-00002\.png"):
        printed(capsys, *command)
