"""init_from=hf:, with tiny random models and a synthetic corpus."""

import random
import shlex
import shutil
from functools import cache

import pytest
import torch
import transformers
import yaml

import seq2lab
from interruptions import crashed, outcome, output, refusal, resume, rows, started
from pretrained_models import POSITIONS, tiny_folder
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.inference.store import load_model
from seq2lab.training.module import Seq2SeqModule
from task_corpora import write
from tiny import result
from wandb_records import read_run

WORDS = {"dog": "Hund", "cat": "Katze", "house": "Haus", "two": "zwei", "men": "Männer", "we": "wir"}
SHORT = ["trainer.max_steps=4", "trainer.batch_size=4", "trainer.val_check_interval=2", "optimizer.lr=0.01"]
SHORT += ["search.beam_size=1", "search.max_length=6", "validation.maps=0", "validation.select_by=loss"]
SHORT += ["trainer.accelerator=cpu", "logger=csv", "data.held_out_size=3", "task.metrics=[chrf]"]


def pairs(size=40):
    dice = random.Random(0)
    lines = [dice.choices(list(WORDS), k=dice.randint(2, 4)) for _ in range(size)]
    return [f"{' '.join(line)}\t{' '.join(map(WORDS.get, line))}" for line in lines]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: tiny_folder(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="module")
def arguments(folder_of, tmp_path_factory):
    data = ["data=files", f"data.train={write(tmp_path_factory.mktemp('data') / 'words.tsv', pairs())}"]
    data += ["data.source_lang=en", "data.target_lang=de"]

    def chosen(*overrides, family="t5"):
        given = [f"init_from=hf:{folder_of(family)}", *data, *SHORT, *overrides]
        return list({each.partition("=")[0]: each for each in given}.values())

    return chosen


@pytest.fixture(scope="module")
def tune(arguments):
    def run(folder, *overrides, family="t5"):
        main(["train", *arguments(*overrides, f"hydra.run.dir={folder}", family=family)])
        return folder

    return run


@pytest.fixture(scope="module")
def tuned(tune, tmp_path_factory):
    return tune(tmp_path_factory.mktemp("tuned") / "run", "callbacks=ema", "callbacks.ema.decay=0.5")


def config(run):
    return yaml.safe_load((run / "config.yaml").read_bytes())


def lines(run, name):
    return (run / name).read_text("utf-8").splitlines()


def generated(run, texts):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(run / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(run / "model")
    found = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"))
    return [text.strip() for text in tokenizer.batch_decode(found, skip_special_tokens=True)]


@pytest.mark.parametrize(("family", "prefix"), [("t5", "translate to German: "), ("marian", ">>deu<< ")])
@pytest.mark.filterwarnings("ignore:Recommended")
def test_the_losses_are_those_of_a_plain_loop(tune, folder_of, tmp_path, monkeypatch, family, prefix):
    batches, step = [], Seq2SeqModule.training_step
    monkeypatch.setattr(Seq2SeqModule, "training_step", lambda own, b: batches.append(b) or step(own, b))
    plain = ["model.dropout=0", "scheduler=constant", "optimizer=sgd", "trainer.gradient_clip_val=null"]
    run = tune(tmp_path / "run", *plain, "trainer.log_every_n_steps=1", family=family)

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder_of(family))  # its dropout is off
    for name, weight in model.named_parameters():  # from_pretrained forgets that Marian's sinusoids are fixed
        weight.requires_grad_("embed_positions" not in name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder_of(family))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.01), []
    decode, english = load_model(run).target_tokenizer.decode, {de: en for en, de in WORDS.items()}
    for batch in batches[-4:]:
        targets = decode(batch.target.tolist())
        sources = [prefix + " ".join(map(english.get, text.split())) for text in targets]
        given = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        given["labels"][given.labels == tokenizer.pad_token_id] = -100
        losses.append((loss := model(**given).loss).item())
        (loss * batch.step_tokens * batch.token_weight).backward()  # every token of a run counts alike
        optimizer.step()
        optimizer.zero_grad()
    assert [float(row["train/loss"]) for row in rows(run) if row["train/loss"]] == pytest.approx(losses, 1e-4)
    assert generated(run, [prefix + line for line in lines(run, "test.src")]) == lines(run, "test.hyp")


@pytest.mark.parametrize("family", ["bart", "mbart"])
def test_transformers_opens_the_saved_folder(tune, tmp_path, family):
    run = tune(tmp_path / "run", "trainer.max_steps=2", family=family)
    assert result(run)["best_step"] == 2
    assert generated(run, lines(run, "test.src")) == lines(run, "test.hyp")
    assert any(lines(run, "test.hyp"))


def test_a_killed_run_resumes_whatever_has_become_of_the_hub(tune, tuned, folder_of, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--acme--tiny"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(family, revision):
        shutil.copytree(folder_of(family), repository / "snapshots" / revision)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(revision)

    publish("t5", "a" * 40)
    with crashed(1):
        tune(run := tmp_path / "run", "init_from=hf:acme/tiny", "callbacks=ema", "callbacks.ema.decay=0.5")
    publish("bart", "b" * 40)
    with crashed(4):
        resume(run)
    shutil.rmtree(repository)
    assert "keeps its data.source_prefix" in refusal(resume, run, "data.source_prefix=two: ")
    assert outcome(resume(run)) == outcome(tuned)
    assert config(run)["init_from"] == f"hf:acme/tiny@{'a' * 40}"


def test_the_gain_is_in_the_log_the_result_and_wandb(tune, folder_of, tmp_path, capsys):
    run = tune(tmp_path / "run", "logger=wandb", "logger.mode=offline", "validation.maps=1")
    stored, logged, said = result(run), read_run(run), "".join(capsys.readouterr())
    untouched = seq2lab.Translator.load(f"hf:{folder_of('t5')}", "cpu", source_lang="en", target_lang="de")
    scored = untouched.score(lines(run, "valid.src"), lines(run, "valid.ref"))
    before = -sum(each.log_prob for each in scored) / sum(len(each.tokens) for each in scored)
    assert stored["valid_before"]["loss"] == pytest.approx(before, 1e-4)
    assert logged.summary["val/gain"] == stored["gain"] == pytest.approx(stored["valid_loss"] - before, 1e-3)
    assert logged.curve("val/loss")[0] == (0, pytest.approx(before, 1e-4))
    assert [step for step, _ in logged.curve("val/chrf")] == [0, 2, 4] and len(logged.images) == 3
    assert "Step 0 of 4" in said and f"Validation loss was {before:.2f} before the first step" in said
    assert sorted(path.stem[-1] for path in run.glob("snapshots/*")) == ["2", "4"]


def test_a_run_that_only_gets_worse_says_so(tune, folder_of, tmp_path):
    run = tune(tmp_path / "run", "optimizer.lr=30", "trainer.max_steps=2")
    assert (result(run)["best_step"], result(run)["gain"]) == (0, 0)
    assert "Fine-tuning did not help" in " ".join(result(run)["caveats"])
    assert "kept its first weights" in compare([run])["methods"]
    models = map(transformers.AutoModelForSeq2SeqLM.from_pretrained, (run / "model", folder_of("t5")))
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)


def test_defaults_give_way_to_an_experiment_and_describe_repeats_the_run(arguments, tmp_path, capsys):
    (tmp_path / "experiment").mkdir()
    text = (
        "# @package _global_\nmodel: {dropout: 0.2}\noptimizer: {lr: 0.002}\n"  # as for a model from scratch
    )
    (tmp_path / "experiment/mine.yaml").write_text(text)
    given = [
        each
        for each in arguments("trainer.max_steps=1")
        if not each.startswith(("optimizer", "trainer.batch"))
    ]
    usual = seq2lab.train(*given, f"hydra.run.dir={tmp_path / 'usual'}").folder
    own = [f"--config-dir={tmp_path}", "experiment=mine", "data.source_prefix="]
    run = seq2lab.train(*given, *own, f"hydra.run.dir={tmp_path / 'own'}").folder
    assert [config(each)["optimizer"]["lr"] for each in (usual, run)] == [0.0002, 0.002]
    assert [load_model(each).network.pretrained.config.dropout_rate for each in (usual, run)] == [0.1, 0.2]
    capsys.readouterr()
    main(["describe", str(run)])
    described = capsys.readouterr().out
    assert not any(word in described for word in ("lstm", "hidden_size", "model.output", "unigram"))
    main([*shlex.split(described.splitlines()[1])[1:], "logger=csv", f"hydra.run.dir={tmp_path / 'again'}"])
    assert outcome(tmp_path / "again")["weights"] == outcome(run)["weights"] != outcome(usual)["weights"]


def test_a_sweep_compares_with_a_model_from_scratch(arguments, folder_of, tmp_path):
    parents = f"init_from=null,hf:{folder_of('t5')}"
    main(["train", "-m", *arguments(parents, "trainer.max_steps=2"), f"hydra.sweep.dir={tmp_path}"])
    record = compare([tmp_path])
    assert [group["pretrained"] for group in record["groups"]] == [None, "t5"]
    assert all(
        "What pretraining saw is unknown" in text for text in (record["verdict"][-1], record["methods"])
    )
    assert not result(tmp_path / "1")["pairs"]["seen_earlier_is_complete"]


def test_two_processes_train_as_one(arguments, tune, tmp_path):
    same = ["model.dropout=0", "optimizer=sgd", "trainer.max_steps=2"]
    two = arguments(*same, "trainer.devices=2", "trainer.batch_size=2", f"hydra.run.dir={tmp_path / 'two'}")
    with started(["train", *two]) as process:
        said = output(process)
    assert process.returncode == 0, said
    runs = tune(tmp_path / "one", *same), tmp_path / "two"
    torch.testing.assert_close(*(load_model(run).network.state_dict() for run in runs))
    assert result(runs[1])["valid_before"] == pytest.approx(result(runs[0])["valid_before"])


def test_a_run_can_be_averaged_and_fine_tuned_again(tune, tuned, tmp_path):
    main(["average", str(tuned), f"--output={tmp_path / 'mean'}"])
    assert transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "mean").config.model_type == "t5"
    again = tune(tmp_path / "again", f"init_from={tuned}", "trainer.max_steps=1")
    assert result(again)["valid_before"]["loss"] == pytest.approx(result(tuned)["valid_loss"], 1e-5)
    other = tune(
        tmp_path / "other", f"init_from={tuned}", "trainer.max_steps=1", "data.source_prefix=a cat: "
    )
    assert load_model(other).source_tokenizer.prefix == "a cat: "
    assert result(other)["valid_before"]["loss"] != result(again)["valid_before"]["loss"]


def test_the_normaliser_and_the_loss_terms_apply(tune, tuned, tmp_path):
    terms = ["loss.coverage=0.5", "loss.consistency=1", "loss.label_smoothing=0.1"]
    run = tune(tmp_path / "run", "model.normaliser=sparsemax", "trainer.max_steps=2", *terms)
    *_, last = (row for row in rows(run) if row["train/loss"])
    assert all(float(last[f"train/{term}"]) > 0 for term in ("coverage", "consistency"))
    zeros = [(seq2lab.Translator.load(each).attention("two men").weights == 0).any() for each in (tuned, run)]
    assert zeros == [False, True]
    with pytest.raises(OSError, match=r"model\.safetensors"):
        transformers.AutoModelForSeq2SeqLM.from_pretrained(run / "model")


def test_guided_alignment_applies(tune, tmp_path):
    links = (" ".join(f"{word}-{word}" for word in range(len(line.split()) // 2)) for line in pairs())
    guided = ["loss.alignment=1", f"data.extras.links={write(tmp_path / 'links', [*links])}"]
    run = tune(tmp_path / "run", *guided, "trainer.max_steps=1")
    assert float(rows(run)[1]["train/alignment"]) > 0


def test_tags_and_symbols_come_out_right(tune, tmp_path):
    table = write(tmp_path / "forms.tsv", ["Tür\tt yː ɐ\tN;SG", "Tür\tt yː ʁ\tN;PL"])
    data = [f"data.{name}={table}" for name in ("train", "valid", "test")]
    data += [
        "task=transduction",
        "data.features_column=3",
        "data.held_out_size=null",
        "data.drop_overlap=false",
    ]
    length = ["trainer.max_steps=100", "trainer.val_check_interval=100", "search.max_length=null"]
    settings = [*data, *length, "model.dropout=0", "task.metrics=[accuracy]"]
    run = tune(tmp_path / "run", *settings, family="byt5")
    assert seq2lab.Translator.load(run).translate(["Tür\tN,PL", "Tür\tN;SG"]) == ["t yː ʁ", "t yː ɐ"]


def test_a_document_is_cut_to_the_positions_only_on_request(tune, tmp_path):
    table = write(tmp_path / "news.tsv", [f"{'the dog runs ' * 20}{line}" for line in pairs()])
    data = ["task=summarisation", f"data.train={table}", "data.target_lang=en", "search.min_length=0"]
    most = f"data.max_source_tokens={POSITIONS - 1}"
    assert f"Set {most}" in refusal(lambda: tune(tmp_path / "run", *data, family="bart"))
    assert result(tune(tmp_path / "run", *data, most, family="bart"))["pairs"]["cut"]["test"] >= 3


def test_what_the_tokenizer_cannot_spell_is_named(tune, tmp_path, capsys):
    few = write(tmp_path / "few.tsv", [*pairs(), "a cat\teine Kätzeř"])
    run = tune(tmp_path / "run", f"data.train={few}", "trainer.max_steps=1")
    said = "in 1 of the corpus's targets: ř"
    assert said in capsys.readouterr().err and said in " ".join(result(run)["caveats"])
    many = write(tmp_path / "many.tsv", [line.replace("u", "у") for line in pairs()])
    assert "cannot spell" in refusal(tune, tmp_path / "other", f"data.train={many}")


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ("model.hidden_size=32", "Do not set model.hidden_size"),
        ("model/encoder=bilstm", "Do not set model.encoder"),
        ("model/output=copy", "Do not set model.output"),
        ("model.word_dropout=0.1", "Do not set model.word_dropout"),
        ("tokenizer=char", "Do not set tokenizer"),
        ("tokenizer.sampling=0.1", "Do not set tokenizer.sampling"),
        ("experiment=textbook", "Do not set model."),
        ("model.dropout=2", "model.dropout"),
        ("model.normaliser=sparsmax", "Did you mean sparsemax"),
        ("trainer.cuda_graphs=true", "trainer.cuda_graphs cannot apply"),
        ("trainer.both_directions=0.5", "trainer.both_directions cannot apply"),
        ("task=captioning", "reads sentences"),
        ("init_from=null data.source_prefix=a", "data.source_prefix goes with a pretrained model"),
    ],
)
def test_what_cannot_apply_is_refused(tune, tmp_path, overrides, named):
    assert named in refusal(tune, tmp_path / "run", *overrides.split())
    assert not (tmp_path / "run").exists()


def test_a_language_that_the_model_lacks_is_refused(tune, tmp_path):
    assert "data.target_lang" in refusal(
        lambda: tune(tmp_path / "run", "data.target_lang=hch", family="mbart")
    )
