import csv
import gzip
import io
import json
import random
import unicodedata
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from seq2lab.data.corpora import Files
from seq2lab.data.datasets import flickr8k
from seq2lab.data.readers import captions as caption_reader
from seq2lab.errors import UserError

DOG, RUNS, SIGN = "A dog.", "A dog runs, and barks.", '" Stop " says a sign .'
PAIRS = [("a.jpg", DOG), ("a.jpg", RUNS), ("b  c.PNG", SIGN)]
LISTS = [("a.jpg", [DOG, RUNS]), ("b  c.PNG", [SIGN])]


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def lines(template):
    return "".join(template.format(name, caption, i) + "\n" for i, (name, caption) in enumerate(PAIRS))


def records(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def coco(**changes):
    images = [
        {"id": 7, "file_name": "b  c.PNG", "coco_url": "http://example.org/b.jpg", "date_captured": "2013"},
        {"id": 3, "file_name": "a.jpg", "coco_url": "http://example.org/a.jpg", "date_captured": "2013"},
        {"id": 9, "file_name": "without.jpg"},
    ]
    annotations = [{"id": 7 + i, "image_id": (3, 3, 7)[i], "caption": p[1]} for i, p in enumerate(PAIRS)]
    document = {"info": {}, "licenses": [{"id": 1}], "images": images, "annotations": annotations}
    return json.dumps(document | changes)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def corpus(path, images=None, **settings):
    return Files(source_kind="pictures", train=str(path), images=images and str(images), **settings)


def read_captions(path, **settings):
    return {split: list(pairs) for split, pairs in corpus(path, **settings).read().items()}


def read(path, folder=None, **settings):
    """The pairs of each split, with names from the table's folder."""
    prefix = f"{(folder or path.parent).resolve()}/"
    splits = read_captions(path, **settings)
    assert all(pair.source.startswith(prefix) for pairs in splits.values() for pair in pairs)
    return {split: [(p.source.removeprefix(prefix), p.target) for p in splits[split]] for split in splits}


LAYOUTS = {
    "header.csv": table([("image", "caption"), *PAIRS]),
    "bare.csv": table(PAIRS),
    "bare-turned.csv": table([pair[::-1] for pair in PAIRS]),
    "bare-turned.tsv": lines("{1}\t{0}"),
    "kaggle.txt": table([("image", "caption"), *PAIRS]),
    "bare-commas.txt": table(PAIRS),
    "excel.csv": "\ufeff"
    + table([("My photos", ""), ("", ""), (" Caption", "File name "), *(p[::-1] for p in PAIRS)], ";"),
    "german.csv": table([("Bild", "Beschreibung"), *PAIRS], ";"),
    "title.tsv": "My photos\n" + lines("{0}\t{1}"),
    "extra.csv": table(
        [("", "image_id", "author", "caption"), *((i, n, "Ann Lee", c) for i, (n, c) in enumerate(PAIRS))]
    ),
    "Flickr8k.token.txt": lines("{0}#{2}\t{1}"),
    "spaces.token": lines("{0}#{2} {1}"),
    "tagged.txt": lines("{0}#zh#{2} {1}"),
    "tagged.tsv": lines("{0}#enc#{2}\t{1}"),
    "one-tab.token": lines("{0}#{2} {1}").replace("#0 ", "#0\t"),
    "results.csv": "image_name| comment_number| comment\n" + lines("{0}| {2}| {1}"),
    "bar-lost.csv": "image_name| comment_number| comment\n" + lines("{0}| {2}| {1}").replace("1| ", "1   "),
    "numbered.tsv": lines("{0}\t{2}\t{1}"),
    "wide.csv": table([("photo", "caption_1", "Caption 2"), ("a.jpg", DOG, RUNS), ("b  c.PNG", "", SIGN)]),
    "twice.csv": table([("photo", "caption", "caption"), ("a.jpg", DOG, RUNS), ("b  c.PNG", SIGN, "")]),
    "python.csv": table([("image", "captions"), *LISTS]),
    "numpy.csv": table(
        [("image", "captions"), *((n, "[" + "\n ".join(map(repr, c)) + "]") for n, c in LISTS)]
    ),
    "json.csv": table([("raw", "sentids", "filename"), *((json.dumps(c), [1, 2], n) for n, c in LISTS)]),
    "metadata.jsonl": records({"file_name": name, "text": caption} for name, caption in PAIRS),
    "other-key.jsonl": records({"file_name": n, "about": c, "ok": True, "width": 5} for n, c in PAIRS),
    "lists.json": json.dumps([{"image": name, "captions": captions} for name, captions in LISTS]),
    "rows.json": json.dumps(PAIRS),
    "columns.json": json.dumps({"image": [p[0] for p in PAIRS], "caption": [p[1] for p in PAIRS]}),
    "by-name.json": json.dumps(dict(LISTS), indent=1),
    "coco.json": coco(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_pairs(tmp_path, name):
    assert read(write(tmp_path / name, LAYOUTS[name])) == {"train": PAIRS}
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress(LAYOUTS[name].encode()))
    assert read(packed) == {"train": PAIRS}


def test_parquet_workbooks_and_archives(tmp_path):
    data = pyarrow.Table.from_pylist([{"captions": captions, "image": name} for name, captions in LISTS])
    pyarrow.parquet.write_table(data, tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    for row in [("Picture", "Description"), *PAIRS]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("annotations/coco.json", coco())
    for name in ("t.parquet", "t.xlsx", "t.xlsx/Sheet", "t.zip", "t.zip/annotations/coco.json"):
        assert read(tmp_path / name, tmp_path) == {"train": PAIRS}


def test_karpathy_has_folders_and_splits(tmp_path):
    def image(name, split):
        sentences = [{"tokens": ["x"], "raw": text, "imgid": 0, "sentid": 1} for text in (DOG, RUNS)]
        return {
            "filepath": "val2014",
            "sentids": [1],
            "filename": name,
            "split": split,
            "sentences": sentences,
        }

    images = [image(f"{split}.jpg", split) for split in ("test", "restval", "val", "train")]
    path = write(tmp_path / "dataset_coco.json", json.dumps({"images": images, "dataset": "coco"}))
    expected = {"train": ["restval", "train"], "valid": ["val"], "test": ["test"]}
    assert read(path) == {
        split: [(f"val2014/{name}.jpg", text) for name in names for text in (DOG, RUNS)]
        for split, names in expected.items()
    }


@pytest.mark.parametrize("header", ["image,Split,caption\n", "image,subset,caption\n", ""])
def test_a_column_of_splits(tmp_path, header):
    path = write(tmp_path / "t.csv", header + "a.jpg,Train,A dog.\nb.jpg,dev,A cat.\nc.jpg,test,A cow.\n")
    assert read(path) == {
        "train": [("a.jpg", DOG)],
        "valid": [("b.jpg", "A cat.")],
        "test": [("c.jpg", "A cow.")],
    }


def test_hugging_face_folders(tmp_path):
    flat = write(tmp_path / "flat/metadata.csv", table([("file_name", "text"), *PAIRS]))
    assert read(flat.parent, flat.parent) == {"train": PAIRS}
    for split in ("train", "validation"):
        write(tmp_path / "set" / split / "metadata.jsonl", records([{"file_name": "a.jpg", "text": split}]))
    assert read(tmp_path / "set", tmp_path / "set") == {
        "train": [("train/a.jpg", "train")],
        "valid": [("validation/a.jpg", "validation")],
    }
    with pytest.raises(UserError, match=r"folder without metadata\.csv"):
        read_captions(tmp_path)
    write(tmp_path / "flat/metadata.jsonl", "")
    with pytest.raises(UserError, match="Name the one to read"):
        read_captions(flat.parent)


def test_columns_images_and_encoding_have_an_effect(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("image,mask,english,french\na.jpg,m.png,Tea.,Thé.\n".encode("cp1252"))
    photos = tmp_path / "photos"
    photos.mkdir()
    for columns, expected in [
        (["image", "French"], [("a.jpg", "Thé.")]),
        ([2, 3], [("m.png", "Tea.")]),
        (["image", "english", "french"], [("a.jpg", "Tea."), ("a.jpg", "Thé.")]),
    ]:
        assert read(path, photos, images=photos, columns=columns, encoding="cp1252") == {"train": expected}
    for settings, message in [
        ({"columns": ["image", "german"]}, "no column german"),
        ({"columns": [1, 9]}, "no column 9"),
        ({"columns": [1, 3, 0]}, "counted from 1"),
        ({"columns": [1, 1]}, "cannot be both"),
        ({"columns": [1]}, "Name two columns"),
        ({"images": path}, "not a folder"),
    ]:
        with pytest.raises(UserError, match=message):
            read_captions(path, encoding="cp1252", **settings)


def test_a_row_without_a_caption_is_one_blank_pair_on_its_line(tmp_path):
    path = write(tmp_path / "t.csv", "image,caption1,caption2\n\na.jpg,,\nb.jpg,[None] of  them,\n")
    assert [pair[1:] for pair in read_captions(path)["train"]] == [("", 3), ("[None] of them", 4)]


@pytest.mark.parametrize("form", ["NFC", "NFD", None])
def test_spellings_of_one_path_give_the_one_on_disk(tmp_path, form):
    name = unicodedata.normalize(form or "NFC", "été/café  1.jpg")
    spellings = [unicodedata.normalize(each, name) for each in ("NFC", "NFD")]
    spellings += [
        f"./{name}",
        ".\\" + name.replace("/", "\\"),
        f"x/../{name}",
        f"{tmp_path}//{name}",
        f" {name} ",
    ]
    if form:
        write(tmp_path / name, "")
        (tmp_path / "link").symlink_to((tmp_path / name).parent)
        spellings += [name.upper(), "link/café  1.jpg"]
    path = write(tmp_path / "t.tsv", "".join(f"{spelling}\t{DOG}\n" for spelling in spellings))
    assert read(path) == {"train": [(name, DOG)] * len(spellings)}


def test_two_files_that_differ_only_in_case_stay_apart(tmp_path):
    write(tmp_path / "a.jpg", "")
    if (tmp_path / "A.jpg").exists():
        pytest.skip("this file system ignores case")
    write(tmp_path / "A.jpg", "")
    assert read(write(tmp_path / "t.tsv", "a.jpg\tx\nA.jpg\ty\n")) == {
        "train": [("a.jpg", "x"), ("A.jpg", "y")]
    }


def test_random_tables_read_back(tmp_path):
    dice = random.Random(0)
    words = ["a", "dog,", '"big"', "it's", "x;y", "|", "狗", "text", "image", "runs."]
    for _ in range(150):
        pairs = [
            (
                f"{dice.choice(['', 'my ', 'a,b', 'x/'])}{i}.jpg",
                " ".join(dice.choices(words, k=dice.randint(2, 6))),
            )
            for i in range(dice.randint(1, 8))
        ]
        rows = [("image", "caption")] * dice.randint(0, 1) + pairs
        step = dice.choice([1, -1])
        text = table([row[::step] for row in rows], dice.choice(",;\t"))
        assert read(write(tmp_path / "t.csv", text)) == {"train": pairs}, text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "has no captions"),
        ("t.csv", "image,caption\n", "has no captions"),
        ("t.txt", "a.jpg\nb.jpg\n", "no column of captions"),
        ("t.csv", "image,width\na.jpg,5\n", "no column of captions"),
        ("t.tsv", "Hello.\tBonjour.\n", "no column of file names"),
        ("t.csv", "image,caption_en,caption_de\na.jpg,A dog.,Ein Hund.\n", "caption_en, caption_de could be"),
        ("t.csv", "image,text,description\na.jpg,A dog.,A pet.\n", "text, description could be"),
        ("t.csv", "a.jpg,A dog, running.\n", "put it in double quotes"),
        ("t.csv", "image,caption\na.jpg,A dog, running.\n", "line 2 has 3 cells"),
        ("t.csv", "before,after,caption\na.jpg,b.jpg,A dog.\n", "before, after could name the pictures"),
        ("t.csv", "image,caption\na.jpg,A dog.\n,A cat.\n", "line 3 names no picture"),
        ("t.tsv", "A dog.\thttps://example.org/a.jpg\n", "web addresses"),
        ("t.csv", "image,caption,split\na.jpg,A dog.,train\nb.jpg,A cat.,\n", "line 3 has the split ''"),
        ("t.csv", "image,caption,split\na.jpg,A dog.,train\n./a.jpg,A pet.,test\n", "also in train"),
        ("t.jsonl", '{"image": "a.jpg", "caption": [{"x": 1}]}\n' * 2, "line 1: the caption is not text"),
        ("t.json", coco(annotations=[{"image_id": 4, "caption": DOG}]), "annotation 1 has the image_id 4"),
        ("t.json", coco(annotations=[{"image_id": 3, "category_id": 1}]), "captions_train2017"),
        ("t.json", coco(images=[{"id": 3, "file_name": n} for n in "ab"]), "two images with the id 3"),
        ("t.json", coco()[:-20], "not valid JSON"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message) as caught:
        read_captions(write(tmp_path / name, text))
    assert name in str(caught.value)


@pytest.mark.parametrize("line", [1, 2, 3])
@pytest.mark.parametrize(("name", "separator"), [("t.token.txt", "\t"), ("t.csv", ",")])
def test_a_row_that_lacks_its_separator_is_never_lost(tmp_path, name, separator, line):
    rows = [f"{n}.jpg#0{' ' if n == line else separator}A dog runs ." for n in range(1, 6)]
    with pytest.raises(UserError, match=f"line {line} lacks the separator"):
        read_captions(write(tmp_path / name, "\n".join(rows)))


def test_a_first_row_with_an_odd_name_is_no_header(tmp_path):
    path = write(tmp_path / "t.txt", "a#0\tA dog runs on the beach .\n" + lines("{0}#{2}\t{1}"))
    assert len(read_captions(path)["train"]) == 4


@pytest.mark.parametrize("flag", ["is_precanned", "is_rejected"])
@pytest.mark.parametrize("name", ["coco.json", "t.csv", "nested.jsonl"])
def test_flagged_captions_are_left_out_and_counted(tmp_path, name, flag):
    rows = [("a.jpg", "Too dark to say.", True), *((*pair, False) for pair in PAIRS)]
    layouts = {
        "coco.json": coco(
            annotations=[{"image_id": 3 if n == "a.jpg" else 7, "caption": c, flag: f} for n, c, f in rows]
        ),
        "t.csv": table([("image", "caption", flag), *rows]),
        "nested.jsonl": records(
            {"image": name, "captions": [{"text": c, flag: f} for n, c, f in rows if n == name]}
            for name, _ in LISTS
        ),
    }
    path = write(tmp_path / name, layouts[name])
    assert read(path) == {"train": PAIRS}
    assert f"{name}: 1 of its captions are left out, as they are marked {flag}" in corpus(path).describe()


def test_the_photo_that_flickr8k_lacks_is_left_out_and_counted(tmp_path):
    path = write(tmp_path / "t.token.txt", "z.jpg.1#0\tA cow.\nz.jpg.1#1\tA calf.\n" + lines("{0}#{2}\t{1}"))
    assert read(path) == {"train": PAIRS}
    assert "t.token.txt: 2 of its rows are left out, as there is no file z.jpg.1" in corpus(path).describe()
    write(tmp_path / "z.jpg.1", "")
    assert read(path)["train"][0] == ("z.jpg.1", "A cow.")


def test_a_list_of_words_is_not_a_list_of_captions(tmp_path):
    path = write(tmp_path / "t.jsonl", records([{"image": "a.jpg", "caption": ["A", "wet", "dog"]}] * 2))
    with pytest.raises(UserError, match=r"data\.lists=join"):
        read(path)
    assert read(path, lists="join") == {"train": [("a.jpg", "A wet dog")] * 2}


def test_pictures_inside_parquet_are_refused(tmp_path):
    data = pyarrow.Table.from_pylist([{"image": {"bytes": b"\xff\xd8", "path": "a.jpg"}, "text": DOG}])
    pyarrow.parquet.write_table(data, tmp_path / "t.parquet")
    with pytest.raises(UserError, match="holds the pictures themselves"):
        read_captions(tmp_path / "t.parquet")


def test_coco_may_be_larger_than_other_json_but_has_a_limit(tmp_path, monkeypatch):
    path = write(tmp_path / "t.json", coco(info="x" * (34 << 20)))
    assert read(path) == {"train": PAIRS}
    monkeypatch.setattr(caption_reader, "MAX_JSON_BYTES", 1 << 20)
    with pytest.raises(UserError, match="limit of 1 MB"):
        read_captions(path)


def make_flickr8k(root, texts, photos):
    tokens = "".join(f'{name}.jpg#{i}\t" {name} " {i} .\n' for name in "abcx" for i in range(2))
    files = [write(root / texts / "Flickr8k.token.txt", tokens)]
    for split, name in zip(("train", "dev", "test"), "bca", strict=True):
        files.append(write(root / texts / f"Flickr_8k.{split}Images.txt", f"{name}.jpg\r\n\r\n"))
        write(root / photos / f"{name}.jpg", "")
    return files


@pytest.mark.parametrize(
    ("texts", "photos"),
    [("", "images"), ("", "Flicker8k_Dataset"), ("Flickr8k_text", "Flickr8k_Dataset/Flicker8k_Dataset")],
)
def test_flickr8k_has_the_published_splits(tmp_path, texts, photos):
    files = make_flickr8k(tmp_path, texts, photos)
    assert flickr8k.text_files(tmp_path) == files
    assert {split: [pair[:2] for pair in pairs] for split, pairs in flickr8k.read(tmp_path).items()} == {
        split: [(str(tmp_path.resolve() / photos / f"{name}.jpg"), f'" {name} " {i} .') for i in range(2)]
        for split, name in zip(("train", "valid", "test"), "bca", strict=True)
    }


def test_a_wrong_flickr8k_root_says_what_is_expected(tmp_path):
    files = make_flickr8k(tmp_path, "", "elsewhere")
    for root, cause in [
        ("none", "is not a folder"),
        ("elsewhere", "no Flickr8k.token"),
        ("", "no photo such as b"),
    ]:
        with pytest.raises(UserError, match=f"{cause}.*Unpack Flickr8k_text.zip"):
            flickr8k.read(tmp_path / root)
    write(files[1], "z.jpg\n")
    with pytest.raises(UserError, match=r"z\.jpg, which has no caption"):
        flickr8k.read(tmp_path)


def test_a_flag_as_pandas_writes_a_column_with_a_gap(tmp_path):
    path = tmp_path / "c.csv"
    path.write_text("image,caption,is_rejected\na.jpg,A dog.,0.0\na.jpg,Spam.,1.0\nb.jpg,A cat.,\n")
    assert read(path) == {"train": [("a.jpg", "A dog."), ("b.jpg", "A cat.")]}
