"""data.extras follows each example to the loss terms, which also get every head and each token's word."""

import gzip
import json
import math
import random
from dataclasses import replace

import pytest
import torch

from interruptions import AWKWARD, STORED, crashed, outcome, refusal, resume, rows, train
from pretrained_models import tiny_folder
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.data.batching import pad
from seq2lab.data.corpora import Files
from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.datasets.phrasebook import generate
from seq2lab.data.extras import SideData
from seq2lab.data.links import Side, owners_of, parse_line, split_words
from seq2lab.data.prepare import prepare
from seq2lab.data.sampling import new_sampler
from seq2lab.data.tokenizer import PAD, TokenizerSettings
from seq2lab.data.vocabulary import learn_tokenizer
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator
from seq2lab.models.attention_terms import FLOOR, AttentionTerms, linked_tokens
from seq2lab.models.build import build_network
from seq2lab.models.interventions import weights_by_head
from seq2lab.models.output import SoftmaxOutput
from seq2lab.models.seq2seq import ForwardPass
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import read_identity
from seq2lab.sources.text import TextSource
from seq2lab.training.data import ParallelData
from seq2lab.training.schedule import Schedule
from tiny import result, sentences

WORDS = TokenizerSettings("word")
TRANSFORMER = ["model/encoder=transformer", "model/decoder=transformer"]
# Each pair names its own row. Some are blank, too long or repeated, and so are dropped.
PAIRS = [(f"the row {n}" + " again" * (n % 4), f"la ligne {n}" + " encore" * (n % 3)) for n in range(40)]
PAIRS[3], PAIRS[7], PAIRS[20] = ("", "rien"), ("long " * 200, "long"), PAIRS[21]
NOTES = [f"é {source[:12]}" for source, _ in PAIRS]


def write(path, lines, end="\n"):
    path.write_bytes("".join(f"{line}{end}" for line in lines).encode())
    return str(path)


def corpus(folder, pairs=PAIRS, **settings):
    if "train" not in settings:
        for code, side in zip(("en", "fr"), zip(*pairs, strict=True), strict=True):
            write(folder / f"corpus.{code}", side)
    given = {"train": str(folder / "corpus"), "source_lang": "en", "target_lang": "fr", "held_out_size": 4}
    return Files(**given | settings)


def notes_by_source(prepared):
    sources = prepared.source_tokenizer.decode(
        [row.tolist() for row in map(prepared.train_source.__getitem__, range(len(prepared.train_source)))]
    )
    return [(source, bytes(prepared.extras["note"][i]).decode()[:-1]) for i, source in enumerate(sources)]


def test_a_file_and_a_column_in_any_form_stay_with_their_pairs(tmp_path):
    plain = prepare(corpus(tmp_path, extras={"note": write(tmp_path / "notes", NOTES)}), WORDS)
    assert len(plain.train_source) <= 30
    assert all(note == f"é {source[:12]}" for source, note in notes_by_source(plain))

    windows = write(tmp_path / "windows", ["\ufeff" + NOTES[0], *NOTES[1:], "", ""], "\r\n")
    (packed := tmp_path / "notes.gz").write_bytes(gzip.compress("\n".join(NOTES).encode()))
    cells = [(target, note, source) for (source, target), note in zip(PAIRS, NOTES, strict=True)]
    table = write(tmp_path / "t.tsv", map("\t".join, [("fr", "remark", "en"), *cells]))
    records = write(tmp_path / "t.jsonl", (json.dumps({"fr": t, "remark": n, "en": s}) for t, n, s in cells))
    for settings in (
        {"extras": {"note": windows}},
        {"extras": {"note": str(packed)}},
        {"extras": {"note": windows}, "train": table},
        {"extras": {"note": "2"}, "train": table},
        {"extras": {"note": "remark"}, "train": records},
    ):
        assert prepare(corpus(tmp_path, **settings), WORDS).corpus_hash == plain.corpus_hash


def test_a_row_with_several_targets_has_one_line_and_other_splits_have_none(tmp_path):
    records = [
        {
            "en": f"row {n}",
            "fr": [f"un {n}", f"deux {n}"],
            "split": ("train", "dev", "train", "test")[n % 4],
            "w": [n, "x"],
        }
        for n in range(12)
    ]
    table, own = write(tmp_path / "t.jsonl", map(json.dumps, records)), range(0, 12, 2)
    for given in ("w", write(tmp_path / "notes", (f"{n} x" for n in own))):
        files = corpus(
            tmp_path, train=table, lists="alternatives", held_out_size=None, extras={"note": given}
        )
        assert notes_by_source(prepare(files, WORDS)) == [(f"row {n}", f"{n} x") for n in own for _ in "12"]


def test_an_edit_changes_the_hash_and_the_text_keeps_its_own(tmp_path):
    hashes = [prepare(corpus(tmp_path), WORDS).corpus_hash]
    for lines in (NOTES, NOTES[::-1]):
        hashes.append(
            prepare(corpus(tmp_path, extras={"a": write(tmp_path / "n", lines)}), WORDS).corpus_hash
        )
    assert len(set(hashes)) == 3 and all(each.startswith(hashes[0]) for each in hashes)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0-0"] * 39, "has 39 lines, and the training data has 40 rows"),
        (["0-0"] * 41, "has 41 lines"),
        (["0-0"] * 30 + ["0:0"] * 10, r"line 3\d has '0:0', which is no link"),
        (["0-0"] * 30 + ["0-0 9-1"] * 10, r"line 3\d has the link 9-1, but its pair has \d and \d words"),
        (["1-1 3-3"] * 40, "If it counts from 1"),
        (None, "There is no file nowhere"),
    ],
)
def test_bad_links_are_named(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        prepare(
            corpus(tmp_path, extras={"links": write(tmp_path / "a", lines) if lines else "nowhere"}), WORDS
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data=multi30k loss.alignment=1", "needs word links"),
        ("loss.alignment=1 model/attention=none", "need attention weights"),
        ("loss.alignment=1 task=captioning", "links words"),
        ("data.extras.a=b task=captioning", "Choose data=files"),
        ("+data.extras.a=b trainer.both_directions=0.5 model.share_embeddings=true", "one direction"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        read_plan(compose(overrides.split()))


def test_the_phrasebook_gives_its_links_in_either_direction():
    book = Phrasebook(train_size=20, held_out_size=2, extras={"links": "grammar"})
    known = [set(example.links) for example in generate(0, 20, 2)["train"]]
    turned = replace(book, source_lang="fr", target_lang="en")
    assert [parse_line(text, "").sure for _, text in book.column("links")] == known
    assert [{(j, i) for i, j in parse_line(text, "").sure} for _, text in turned.column("links")] == known


def test_each_row_of_each_pass_on_each_rank_has_its_own_text(tmp_path):
    files = corpus(tmp_path, extras={"note": write(tmp_path / "notes", NOTES)})
    prepared = prepare(files, TokenizerSettings("bpe", sampling=0.3))
    shape = ["batch_size=7", "devices=2", "accumulate_grad_batches=2", "micro_batch_tokens=40"]
    plan = read_plan(compose(["model.hidden_size=8", *(f"trainer.{each}" for each in shape)]))
    source, seen = TextSource(prepared.source_tokenizer, 1.0), []
    data = ParallelData(
        prepared, source, plan.trainer, Schedule.create(plan.trainer, prepared.train_target.lengths), 1
    )

    class Reader(torch.nn.Module):
        def loss_terms(self, batch):
            seen.extend(
                zip(source.tokenizer.decode(batch.source.tolist()), batch.extras["note"], strict=True)
            )
            return {}

    network = build_network(plan.network, *map(len, prepared.tokenizers))
    network.reader = Reader()
    batches = [batch for step in range(2) for rank in range(2) for batch in data.batches(step, rank, 2)]
    for *sides, side in (part for batch in batches for part in batch.micro_batches()):
        network.loss(*sides, consistency=1.0, side=side)
    assert any(batch.parts for batch in batches) and len(seen) >= 2 * len(prepared.train_source)
    assert all(note == f"é {text[:12]}" for text, note in seen)


def side_of(lines, tokenizers, unspaced=(False, False)):
    return SideData({"links": lines}, tokenizers, unspaced, set())


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char", "word"])
def test_linked_tokens_are_those_of_the_words_that_align_counts(kind):
    dice = random.Random(0)
    spaced = ["the red house", "où est-il\u00a0?", "a rare ŋ word", "one"]
    chinese = spaced if kind == "word" else ["我们喜欢红房子", "他在 Paris 吗", "我们喜欢龘", "我们"]
    tokenizers = [learn_tokenizer(texts[:2] * 30, kind, None, 60, False) for texts in (chinese, spaced)]
    unspaced = kind != "word", False
    sides = []
    for texts, tokenizer, by_character in zip((chinese, spaced), tokenizers, unspaced, strict=True):
        ids = tokenizer.encode(texts)
        ids = [new_sampler(tokenizer, 0.2).sample(row, dice) for row in ids] if kind == "bpe" else ids
        words = [split_words(text, by_character) for text in texts]
        owners = map(owners_of, map(tokenizer.spell, texts, ids), words)
        sides.append(list(map(Side, ids, words, owners)))
    pairs = list(zip(*sides, strict=True))
    source, target = (torch.from_numpy(pad([each.tokens for each in side])) for side in sides)
    for _ in range(10):
        # A link past the last word is one to a word that was truncated.
        links = [
            {(dice.randint(0, len(s.words)), dice.randrange(len(t.words))) for _ in range(n)}
            for n, (s, t) in enumerate(pairs[::-1])
        ][::-1]
        expected = torch.zeros(4, target.shape[1], source.shape[1], dtype=torch.bool)
        for row, (s, t) in enumerate(pairs):
            for i, j in links[row]:
                for at, owners in enumerate(t.owners):
                    expected[row, at, : len(s.owners)] |= torch.tensor(
                        [i in each and j in owners for each in s.owners]
                    )
        side = side_of([" ".join(f"{i}-{j}" for i, j in each) for each in links], tokenizers, unspaced)
        batch = ForwardPass(source, None, target, target != PAD, None, None, None, side)
        assert torch.equal(linked_tokens(batch), expected)


@pytest.mark.parametrize("model", [[], TRANSFORMER], ids=["recurrent", "transformer"])
def test_the_term_is_the_cross_entropy_with_the_links_even_where_a_weight_is_zero(model):
    tokenizer = learn_tokenizer(["a b c d e f g h"] * 9, "word", None, 9, False)
    plan = read_plan(compose([*model, "model.hidden_size=8", "model.normaliser=sparsemax"]))
    torch.manual_seed(0)
    network = build_network(plan.network, 12, 12).eval()
    with torch.no_grad():
        for weight in network.parameters():
            weight.mul_(4)
    network.added_terms = AttentionTerms(0, 0, alignment=0.5)
    source, target = sentences([4, 2]), sentences([3, 2], seed=1)
    loss = network.loss(source, target, side=side_of(["0-0 1-0 2-0 3-0 2p2", ""], [tokenizer] * 2))
    weights = weights_by_head(network, source, target)[0, 1 if model else 0, 0].tolist()
    cost = [[-math.log((weight + FLOOR) / (1 + FLOOR)) for weight in row] for row in weights]
    assert 0 in weights[0][:4]
    assert loss.terms["alignment"].item() == pytest.approx(0.5 * (sum(cost[0][:4]) / 4 + cost[2][2]))
    assert all(each.isfinite().all() for each in torch.autograd.grad(loss.total, [*network.parameters()]))
    assert not network.loss(source, target).terms  # as in validation, which has no links


def test_every_head_is_recorded_only_for_a_term_that_says_so():
    network = build_network(read_plan(compose([*TRANSFORMER, "model.hidden_size=8"])).network, 12, 12)

    class Heads(torch.nn.Module):
        def loss_terms(self, batch):
            assert batch.by_head.shape == (2, len(network.decoder.layers), 4, 4, 5)
            torch.testing.assert_close(batch.by_head[:, -1].mean(1), batch.weights)
            return {"first": batch.by_head[:, 0, 0, :, 0]}

    network.heads, batch = Heads(), (sentences([4, 2]), sentences([3, 2]))
    with pytest.raises(UserError, match="reads_heads = True"):
        network.loss(*batch)
    Heads.reads_heads = True
    network.output.loss = lambda *_: (torch.zeros(()), torch.zeros(()))
    network.loss(*batch).total.backward()
    assert network.encoder.embedding.weight.grad.any()


def test_a_guided_run_resumes_exactly_and_only_with_its_links(tmp_path, capsys):
    count = len((STORED / "counting.tsv").read_text(encoding="utf-8").splitlines())
    links = write(tmp_path / "my links (2), v1", ["0-0"] * count)
    guided = [*AWKWARD, f"data.extras.links={links}", "loss.alignment=1", "+data.extras.spare=1"]
    unbroken = train(tmp_path / "unbroken", *guided)
    terms = [float(row["train/alignment"]) for row in rows(unbroken) if row["train/alignment"]]
    assert terms[-1] < terms[0]
    said = capsys.readouterr().err
    assert "has read data.extras.spare" in said and "extras.links" not in said and "tiny model" not in said

    with crashed(7):
        train(broken := tmp_path / "broken", *guided, "trainer.checkpoint_minutes=0")
    other = write(tmp_path / "other", ["0-0"] * (count // 2) + [""] * (count - count // 2))
    assert "corpus has changed" in refusal(resume, broken, f"data.extras.links={other}")
    resume(broken, f"data.extras.links={write(tmp_path / 'moved', ['0-0'] * count)}")
    assert outcome(broken) == outcome(unbroken)
    first, second = (read_identity(RunFolder(run)) for run in (unbroken, broken))
    assert not first.differences(second) and first.has_code_of(second)


@pytest.mark.parametrize("family", ["t5", "bart", "mbart"])
def test_a_pretrained_models_prefix_and_language_tokens_are_no_words(family, tmp_path):
    prefix = {"source_prefix": "say this: "} if family == "t5" else {}
    languages = {"source_lang": "en", "target_lang": "de"} if family == "mbart" else {}
    tokenizers = Translator.load(
        f"hf:{tiny_folder(family, tmp_path)}", **prefix, **languages
    ).model.tokenizers
    texts = ["the red house", "a cat"]
    source, target = (torch.from_numpy(pad(each.encode(texts))) for each in tokenizers)
    side = side_of(["0-1 2-2", "1-0"], tokenizers)
    linked = linked_tokens(ForwardPass(source, None, target, target != PAD, None, None, None, side))
    for row, expected in enumerate([("the house", "red house"), ("cat", "a")]):
        ids = source[row, linked[row].any(0)], target[row, linked[row].any(1)]
        assert (
            tuple(each.decode([own.tolist()])[0] for each, own in zip(tokenizers, ids, strict=True))
            == expected
        )


def test_extras_and_words_are_never_frozen_in_a_graph(graph_device, tmp_path, capsys, monkeypatch):
    def loss_terms(_, batch):
        return {"late": batch.target_words * batch.features[..., 0]}

    monkeypatch.setattr(SoftmaxOutput, "loss_terms", loss_terms, raising=False)
    for extras, cause in (([], "makes a tensor"), (["data.extras.a=1"], "reads data.extras")):
        graphs = "trainer.cuda_graphs=true", f"trainer.accelerator={graph_device.type}"
        run = train(tmp_path / cause[:4], *extras, *graphs)
        assert "graphs" not in result(run)["fast_paths"] and cause in capsys.readouterr().err
