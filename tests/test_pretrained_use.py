"""Naming a pretrained model, its own settings, and what is refused."""

import json
import shutil
import socket
import sys
from functools import cache, partial

import pytest
import safetensors.torch
import torch
import transformers

from interruptions import STORED
from pretrained_models import ENGLISH, GERMAN, POSITIONS, tiny_folder
from seq2lab import Translator
from seq2lab.analysis.diagnosis import diagnose
from seq2lab.cli.main import main
from seq2lab.data.tokenizer import UNK
from seq2lab.errors import UserError
from seq2lab.inference.pretrained import find_pretrained
from seq2lab.inference.store import save_model
from servers import post, serving


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: tiny_folder(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def bart(folder_of, tmp_path):
    """A copy to change."""
    return shutil.copytree(folder_of("bart"), tmp_path / "bart")


def load(folder, **options):
    return Translator.load(f"hf:{folder}", "cpu", **options)


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings), encoding="utf-8")


@pytest.mark.parametrize(
    "settings",
    [
        {"min_length": 9, "max_length": 11, "no_repeat_ngram_size": 2},
        {"min_new_tokens": 7, "max_new_tokens": 9, "forced_eos_token_id": None},
        {"max_length": 5, "suppress_tokens": list(range(261, 290))},
    ],
)
def test_a_models_generation_settings_are_its_defaults(bart, settings):
    usual = load(bart).translate(ENGLISH)
    edit(bart / "generation_config.json", **settings)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bart)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart)
    rows = model.generate(**tokenizer(ENGLISH, padding=True, return_tensors="pt"))
    expected = [text.strip() for text in tokenizer.batch_decode(rows, skip_special_tokens=True)]
    assert load(bart).translate(ENGLISH) == expected != usual


def test_a_setting_that_is_not_applied_is_named(bart, caplog):
    edit(bart / "generation_config.json", num_beams=2, early_stopping=True, top_k=50, do_sample=False)
    assert load(bart).model.spec.search.beam_size == 2
    assert "Warning" not in caplog.text
    edit(bart / "generation_config.json", repetition_penalty=1.2, bad_words_ids=[[1], [5, 6]])
    load(bart)
    assert "repetition_penalty=1.2, bad_words_ids=[[5, 6]]" in caplog.text


def test_languages_or_a_prefix_choose_t5s_task(folder_of):
    t5 = folder_of("t5")
    for options in ({"target_lang": "German"}, {"source_prefix": "translate to German:"}):
        model = load(t5, **options).model
        assert (model.spec.source_lang, model.spec.search.beam_size, model.spec.metrics[0]) == (
            "en",
            3,
            "bleu",
        )
        assert model.source_tokenizer.prefix == "translate to German: "
    spec = load(t5, source_prefix="summarize: ").model.spec
    assert (spec.source.kind, spec.search.min_length, spec.metrics[0]) == ("documents", 3, "rouge1")
    assert load(t5, source_prefix="").model.source_tokenizer.lead == 0


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("t5", {}, "--source-lang en --target-lang de; --source-prefix 'summarize: '"),
        ("t5", {"source_lang": "de", "target_lang": "en"}, "must be told its task"),
        ("nllb", {"target_lang": "de"}, "needs --source-lang"),
        ("nllb", {"source_lang": "en", "target_lang": "zh"}, "several codes .* zho_Hans, zho_Hant"),
        ("nllb", {"source_lang": "en", "target_lang": "fi"}, "does not know this --target-lang"),
        ("marian", {}, "needs --target-lang. .*deu, fra"),
        ("marian", {"source_lang": "fi", "target_lang": "de"}, "translates en to"),
        ("bart", {"cuda_graphs": True}, "cannot run as CUDA graphs"),
    ],
)
def test_what_a_model_cannot_do_is_refused(folder_of, family, options, message):
    with pytest.raises(UserError, match=message):
        load(folder_of(family), **options)


def test_a_run_takes_no_prefix_and_joins_no_pretrained_model(tiny_run, bart):
    with pytest.raises(UserError, match="Leave out --source-lang"):
        Translator.load(tiny_run, source_prefix="summarize: ")
    with pytest.raises(UserError, match="ensemble"):
        Translator.load([tiny_run, f"hf:{bart}"])
    with pytest.raises(UserError, match=f"name it hf:{bart}"):
        Translator.load(bart)


def test_a_saved_model_keeps_its_languages_until_others_are_given(folder_of, tmp_path):
    save_model(load(folder_of("nllb"), source_lang="en", target_lang="de").model, tmp_path)
    german = load(folder_of("nllb"), source_lang="en", target_lang="de").score(ENGLISH, GERMAN)
    chinese = load(folder_of("nllb"), source_lang="en", target_lang="zho_Hant").score(ENGLISH, GERMAN)
    assert load(tmp_path).score(ENGLISH, GERMAN) == german != chinese
    assert Translator.load(tmp_path, "cpu", target_lang="zho-Hant").score(ENGLISH, GERMAN) == chinese


@pytest.mark.parametrize("family", ["bart", "mbart"])
def test_what_lies_past_the_positions_is_named(folder_of, family, caplog):
    translator, long = load(folder_of(family), source_lang="en", target_lang="de"), "the dog " * POSITIONS
    [row] = translator.encode([long])
    assert len(row) + 1 == POSITIONS
    assert translator.model.source.view(long)[-2:][family == "bart"] == "</s>"
    diagnosed = partial(diagnose, translator, references=GERMAN[:2], budget=1)
    for work in (translator.translate, partial(translator.score, translations=GERMAN[:2]), diagnosed):
        caplog.clear()
        work(["A dog. A cat.", long])
        assert "only the start of 1 line (line 2)" in caplog.text
    diagnose(translator, [*ENGLISH[:2], long], GERMAN[:3], budget=1)  # which tries the sources as targets
    with pytest.raises(UserError, match="Line 2's target is past"):
        translator.score(["a dog"] * 2, ["ein Hund", long])
    [[found]] = translator.search(["a dog"], min_length=200, max_length=300, search="greedy")
    assert found.cut and POSITIONS - 2 <= len(found.tokens) < POSITIONS


class Intruder:
    """Unpickling it would make a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickled_weights_load_but_run_nothing(bart):
    expected, weights = (
        load(bart).translate(ENGLISH),
        safetensors.torch.load((bart / "model.safetensors").read_bytes()),
    )
    (bart / "model.safetensors").unlink()
    torch.save(weights, bart / "pytorch_model.bin")
    assert load(bart).translate(ENGLISH) == expected
    torch.save(weights | {"more": Intruder(bart / "ran")}, bart / "pytorch_model.bin")
    with pytest.raises(UserError, match="Cannot load"):
        load(bart)
    assert not (bart / "ran").exists()


def test_a_models_own_code_never_runs(bart):
    (bart / "own.py").write_text(f"open({str(bart / 'ran')!r}, 'w')", encoding="utf-8")
    edit(bart / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModelForSeq2SeqLM": "own.Model"})
    edit(bart / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", None]})
    assert any(load(bart).translate(ENGLISH))
    edit(bart / "config.json", model_type="own")
    with pytest.raises(UserError, match="model_type 'own'"):
        load(bart)
    assert not (bart / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("tokenizer.json", "no tokenizer"), ("model.safetensors", "needs config.json and")]
)
def test_a_folder_that_lacks_a_file_is_refused(bart, name, message):
    (bart / name).unlink()
    with pytest.raises(UserError, match=message):
        load(bart)


def test_missing_weights_are_not_made_up(bart):
    weights = safetensors.torch.load((bart / "model.safetensors").read_bytes())
    del weights["model.encoder.layers.0.fc1.bias"]
    safetensors.torch.save_file(weights, bart / "model.safetensors")
    with pytest.raises(UserError, match=r"lacks the weight model\.encoder"):
        load(bart)


def test_a_cached_model_needs_no_network(bart, tmp_path, monkeypatch):
    repository, commit, attempts = tmp_path / "cache" / "models--lab--tiny", "a" * 40, []
    shutil.copytree(bart, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit, encoding="utf-8")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *given, **_: attempts.append(given) or [])
    assert find_pretrained("hf:lab/tiny")[0] == f"hf:lab/tiny@{commit}"
    assert load(f"lab/tiny@{commit}").translate(ENGLISH) == load(bart).translate(ENGLISH)
    with pytest.raises(UserError, match="no seq2lab model"):
        Translator.load("lab/tiny")
    assert not attempts


def test_without_transformers_the_message_names_the_extra(bart, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match=r"pip install '\.\[pretrained\]'"):
        load(bart)


def test_the_commands_take_it(folder_of, tmp_path, capsys):
    (source := tmp_path / "en").write_text("\n".join(ENGLISH[:2]), encoding="utf-8")
    (target := tmp_path / "de").write_text("\n".join(GERMAN[:2]), encoding="utf-8")
    model = [f"hf:{folder_of('mbart')}", "--source-lang", "en", "--target-lang", "de", "--input", str(source)]
    translator = load(folder_of("mbart"), source_lang="en", target_lang="de")

    def output(command, *options):
        main([command, *model, *map(str, options)])
        return capsys.readouterr().out

    assert output("translate").splitlines() == translator.translate(ENGLISH[:2])
    assert output("translate", "--prefix", "zwei", "--search", "mbr", "--samples", 3).startswith("zwei")
    assert "What pretraining saw is unknown" in output("evaluate", "--reference", target)
    first = translator.score(ENGLISH[:1], GERMAN[:1])[0]
    assert float(output("score", "--reference", target).split()[0]) == pytest.approx(first.log_prob, abs=1e-3)
    assert (
        len(json.loads(output("diagnose", "--reference", target, "--budget", 20, "--json"))["sentences"]) == 2
    )
    assert len(output("align", "--reference", target).splitlines()) == 2
    output("explain", "--html", tmp_path / "page.html")
    assert ENGLISH[1] in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_evaluate_tells_a_saved_model_another_language(folder_of, tmp_path):
    save_model(load(folder_of("nllb"), source_lang="en", target_lang="de").model, tmp_path / "model")
    (text := tmp_path / "text").write_text(ENGLISH[0], encoding="utf-8")
    given = ["evaluate", str(tmp_path / "model"), "--input", str(text), "--reference", str(text)]
    with pytest.raises(SystemExit, match="does not know this --target-lang"):
        main([*given, "--target-lang", "fi"])


def test_languages_that_cannot_steer_a_model_are_named(folder_of, caplog):
    for family in ("t5", "marian", "nllb", "bart"):
        load(folder_of(family), source_lang="en", target_lang="de")
        assert ("cannot steer" in caplog.text) == (family == "bart")


def test_the_server_takes_it(bart):
    with serving(f"hf:{bart}") as served:
        status, answer = post(served.port, {"texts": ENGLISH})
    assert status == 200
    assert answer["translations"] == load(bart).translate(ENGLISH)


def test_a_stored_model_translates_as_it_did():
    expected = json.loads((STORED / "pretrained-5" / "translations.json").read_bytes())
    found = Translator.load(STORED / "pretrained-5", "cpu").search(expected)
    for [best], (text, log_prob) in zip(found, expected.values(), strict=True):
        assert (best.text, best.log_prob) == (text, pytest.approx(log_prob, abs=1e-3))


def test_a_letter_that_the_model_cannot_write_is_named(folder_of, caplog):
    translator = load(folder_of("bart"))
    assert translator.translate(ENGLISH[:1], max_length=2) and "had no token" not in caplog.text
    translator.model.network.output.bias[0, translator.model.target_tokenizer.foreign[UNK]] = 1000
    translator.translate(ENGLISH[:1], max_length=2)
    assert "had no token for a letter that it meant to write in 1 line" in caplog.text
