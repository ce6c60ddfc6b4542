import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch

from interruptions import Crash, outcome, posix_only, refusal, resume, signalled
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.analysis.diagnosis import diagnose
from seq2lab.cli.main import main
from seq2lab.data.cache import file_digest
from seq2lab.data.corpora import Files
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError
from seq2lab.sources.backbone import Backbone
from task_corpora import SHAPES, backbone, photos, pretrained, write
from tiny import result, train


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def own_data(folder):
    table = write(folder / "captions.tsv", photos(folder / "photos"))
    return ["task=captioning", "data=files", f"data.train={table}", f"data.images={folder / 'photos'}"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="module")
def captioner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    data = [*own_data(folder), "data.held_out_size=3"]
    return train(folder / "run", *pretrained(backbone(folder / "tiny")), data=data)


@posix_only
def test_the_shapes_resume_exactly_and_their_seeds_are_pooled(tmp_path):
    settings = ["trainer.max_steps=8", "model.dropout=0.1", "model.encoder.channels=4"]
    unbroken = train(tmp_path / "unbroken", *settings, data=SHAPES)
    with signalled(6):
        train(tmp_path / "stopped", *settings, data=SHAPES)
    assert outcome(resume(tmp_path / "stopped")) == outcome(unbroken)
    assert result(unbroken)["synthetic"] and {"bleu", "cider"} <= result(unbroken)["test"].keys()
    other = train(tmp_path / "other", *settings, "seed=2", data=SHAPES)
    assert [group["n"] for group in compare([unbroken, other])["groups"]] == [2]


def test_a_picture_is_on_one_side_of_the_split_even_under_two_names(tmp_path):
    rows = photos(tmp_path)
    for path in list(tmp_path.glob("*.png")):
        shutil.copy(path, tmp_path / f"copy of {path.name}")
    table = write(tmp_path / "captions.tsv", [*rows, *(f"copy of {row} too" for row in rows)])
    corpus = prepare(
        Files(source_kind="pictures", train=str(table), held_out_size=5), TokenizerSettings("bpe")
    )
    trained = {corpus.train_source[index].path.read_bytes() for index in range(len(corpus.train_source))}
    valid, test = (
        {Path(pair.source).read_bytes() for pair in pairs} for pairs in (corpus.valid, corpus.test)
    )
    assert (len(trained), len(valid), len(test), len(trained | valid | test)) == (14, 5, 5, 24)
    assert len(corpus.test) == 5 * 4


def test_missing_and_broken_pictures_are_named(tmp_path):
    data = own_data(tmp_path)
    (tmp_path / "photos/train-00002.png").unlink()
    (tmp_path / "photos/train-00005.png").write_text("no picture")
    said = refusal(lambda: train(tmp_path / "run", data=data))
    assert "2 of the corpus's 24" in said and "train-00002.png" in said and "train-00005.png" in said
    assert "data.images" in refusal(lambda: train(tmp_path / "run", data=data[:-1]))


def test_a_changed_picture_is_another_corpus(tmp_path):
    corpus = Files(source_kind="pictures", train=str(write(tmp_path / "c.tsv", photos(tmp_path))))
    before = prepare(corpus, TokenizerSettings("bpe")).corpus_hash
    with (tmp_path / "train-00001.png").open("ab") as file:
        file.write(b"\0")
    assert prepare(corpus, TokenizerSettings("bpe")).corpus_hash != before


def test_a_copied_model_folder_captions_without_corpus_backbone_or_cache(captioner, tmp_path, monkeypatch):
    paths = lines(captioner / "test.src")
    cached = Translator.load(captioner).search(paths)
    assert [found.text for [found] in cached] == lines(captioner / "test.hyp")
    copies = [shutil.copy(path, tmp_path) for path in paths]
    model = shutil.copytree(captioner / "model", tmp_path / "model")
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    hidden = (captioner.parent / "tiny").rename(tmp_path / "hidden")
    try:
        found = Translator.load(model).search([*map(Path, copies), ""])
    finally:
        hidden.rename(captioner.parent / "tiny")
    assert [each.log_prob for [each] in found[:-1]] == pytest.approx(
        [each.log_prob for [each] in cached], abs=1e-3
    )
    assert found[-1][0].text == "" and not (tmp_path / "cache/features").exists()


def test_an_average_keeps_the_backbone_and_a_diagnosis_runs_it_once(captioner, tmp_path, monkeypatch):
    main(["average", str(captioner), f"--output={tmp_path / 'mean'}", "--last=1"])
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    passes, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda *given: passes.append(len(given[1])) or features(*given))
    sources, references = lines(captioner / "test.src"), lines(captioner / "test.ref")
    found = diagnose(Translator.load(tmp_path / "mean"), sources, references, budget=1)
    assert sum(passes) == len(found["sentences"]) == len(set(sources)) < len(sources)


def test_a_model_refuses_other_backbone_weights(captioner, tmp_path):
    model = shutil.copytree(captioner / "model", tmp_path / "model")
    backbone(model / "backbone", seed=1)
    with pytest.raises(UserError, match="not the one that it was trained on"):
        Translator.load(model)


def test_fine_tuning_keeps_the_backbone_and_text_is_refused(captioner, tmp_path):
    tuned = train(tmp_path / "tuned", f"init_from={captioner}", data=SHAPES)
    assert Translator.load(tuned).model.spec.source.backbone == Backbone(captioner.parent / "tiny").digest
    assert "reads pictures" in refusal(lambda: train(tmp_path / "text", f"init_from={captioner}"))


def test_features_are_computed_once_and_a_kill_loses_no_finished_one(tmp_path, monkeypatch):
    settings = [*pretrained(backbone(tmp_path / "tiny", "resnet")), "data.held_out_size=3"]
    original, batches = Backbone.features, []

    def counted(self, pixels, grid):
        if len(pixels) > 1:  # not the trial with one picture
            batches.append(len(pixels))
            if len(batches) == 3:
                raise Crash
        return original(self, pixels, grid)

    monkeypatch.setattr(Backbone, "features", counted)
    with pytest.raises(Crash):
        train(tmp_path / "killed", *settings, data=own_data(tmp_path))
    for name in ("second", "third"):
        train(tmp_path / name, *settings, data=own_data(tmp_path))
    assert sum(batches) - batches[2] == 24


@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_the_cells_are_the_backbones_own_row_by_row(kind, tmp_path):
    import transformers

    folder = backbone(tmp_path, kind)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.1] * 3, "image_std": [2] * 3})
    )
    pixels = torch.rand(2, 3, 32, 32)
    states = transformers.AutoModel.from_pretrained(folder)((pixels - 0.1) / 2).last_hidden_state.detach()
    cells = states[:, 1:].mT.reshape(2, 12, 4, 4) if kind == "dinov2" else states
    half, found = cells.shape[-1] // 2, Backbone(folder).features(pixels, 2)
    torch.testing.assert_close(found[:, 2], cells[..., :half, half:].mean((2, 3)))  # the top right
    torch.testing.assert_close(found[:, 0], states[:, 0] if kind == "dinov2" else states.mean((2, 3)))


def test_a_backbones_own_code_never_runs(tmp_path):
    folder = backbone(tmp_path / "tiny")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_bytes())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="no code of a model's own"):
        Backbone(folder).feature_size(32)
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="can run code"):
        Backbone(folder)


def test_a_held_out_size_is_refused_beside_a_tables_own_splits(tmp_path):
    splits = ["valid", "test", "train", "train"]
    rows = [f"{row}\t{split}" for row, split in zip(photos(tmp_path, 4)[::2], splits, strict=True)]
    data = ["task=captioning", "data=files", f"data.train={write(tmp_path / 'captions.tsv', rows)}"]
    assert "its own splits" in refusal(lambda: train(tmp_path / "run", "data.held_out_size=1", data=data))


@pytest.mark.parametrize(
    "options",
    [
        {"search": "greedy"},
        {"search": "exact", "budget": 20},
        {"search": "mbr", "samples": 3},
        {"search": "sample"},
    ],
    ids=str,
)
def test_every_search_captions_whatever_the_batch(captioner, options):
    translator, paths = Translator.load(captioner), list(dict.fromkeys(lines(captioner / "test.src")))
    together = translator.translate(paths, max_length=4, **options)
    assert together == translator.translate(paths, max_length=4, batch_size=1, **options)
    assert options["search"] != "sample" or len(set(together)) > 1


def test_a_few_pictures_hold_out_enough_for_cider(tmp_path):
    data = ["task=captioning", "data=files", f"data.train={write(tmp_path / 'few.tsv', photos(tmp_path, 8))}"]
    assert "more pictures" in refusal(lambda: train(tmp_path / "run", "data.held_out_size=1", data=data))
    assert len(set((train(tmp_path / "run", data=data) / "test.src").read_text().splitlines())) == 2


def test_a_backbone_reads_through_its_own_processor_but_is_not_cropped(tmp_path):
    import transformers

    folder, pixels = backbone(tmp_path), torch.rand(2, 3, 32, 32)
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(UserError, match="needs its image processor"):
        Backbone(folder).feature_size(32)
    # This kind has the statistics of CLIP unless it is told otherwise.
    processor = {"image_processor_type": "CLIPImageProcessor", "crop_size": {"height": 8, "width": 8}}
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": processor}))
    mean, deviation = torch.tensor([[0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]])[..., None, None]
    states = transformers.AutoModel.from_pretrained(folder)((pixels - mean) / deviation).last_hidden_state
    torch.testing.assert_close(Backbone(folder).features(pixels, 4), states.detach(), atol=2e-3, rtol=0)


def test_a_model_from_before_processors_keeps_imagenets_statistics(tmp_path):
    import transformers

    folder, pixels = backbone(tmp_path), torch.rand(2, 3, 32, 32)
    (folder / "preprocessor_config.json").unlink()
    files = [(path.name, file_digest(path)) for path in sorted(folder.iterdir())]
    stored = hashlib.sha256(json.dumps(files).encode()).hexdigest()
    earlier = Backbone(folder, stored=stored)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    states = transformers.AutoModel.from_pretrained(folder)((pixels - mean) / deviation).last_hidden_state
    assert earlier.digest == stored
    torch.testing.assert_close(earlier.features(pixels, 4), states.detach())


def test_damaged_features_are_computed_again(captioner, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path))
    source = Translator.load(captioner).model.source
    pictures = source.read(list(dict.fromkeys(lines(captioner / "test.src"))))
    source.prepare(source.device, pictures)
    expected = source.collate(pictures)
    whole = {path: path.read_bytes() for path in tmp_path.glob("features/*/*/*")}
    zeroed, replaced, other = whole
    zeroed.write_bytes(bytes(len(whole[zeroed])))
    replaced.write_bytes(whole[other])
    torch.testing.assert_close(source.collate(pictures), expected, atol=1e-2, rtol=0)
    source.prepare(source.device, pictures)
    assert any(zeroed.read_bytes()) and replaced.read_bytes() != whole[other]
