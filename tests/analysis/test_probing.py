import copy
import json
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import seq2lab
from seq2lab.analysis.perturbations import FLOOR, REPLACEMENTS, Forced, _changed
from seq2lab.analysis.probing import _figures, _measure, judge, probe
from seq2lab.cli.main import main
from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError
from seq2lab.inference.maps import LabelledWeights, MapChoice
from seq2lab.models.attention import ConcatAttention, NoAttention
from seq2lab.models.build import build_network
from seq2lab.models.interventions import Site
from seq2lab.models.picture_encoders import PretrainedEncoder
from task_runs import WORDS
from tiny import network, result, sentences, train

LOOK_AWAY = '''
import torch

import seq2lab
from seq2lab.models.attention import ConcatAttention
from seq2lab.models.attention_terms import linked_tokens


@seq2lab.register("attention", "look_away")
class LookAway(ConcatAttention):
    """Penalises the weight on the linked words (Pruthi et al. 2020)."""

    def loss_terms(self, batch):
        linked = (batch.weights * linked_tokens(batch)).sum(-1)
        return {"look_away": -torch.log(1.001 - linked)}
'''
LINES = [" ".join(Random(n).sample(WORDS, 4 + n % 3)) for n in range(1540)]
UNSEEN = LINES[1500:]


def train_cipher(folder, *overrides):
    """A synthetic corpus in which each word is translated in its place."""
    links = (" ".join(f"{n}-{n}" for n in range(len(line.split()))) for line in LINES[:1500])
    rows = ({"en": line, "fr": line.upper(), "links": own} for line, own in zip(LINES, links, strict=False))
    (table := folder / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = ["data=files", f"data.train={table}", "data.source_lang=en", "data.target_lang=fr"]
    data += ["data.held_out_size=20", "tokenizer=word", "model.hidden_size=48", "model.dropout=0"]
    steps = ["trainer.max_steps=160", "trainer.val_check_interval=160", "trainer.batch_size=32"]
    return train(
        folder / "run", *data, *steps, "optimizer.lr=0.015", "data.extras.links=links", *overrides, data=[]
    )


@pytest.fixture(scope="module")
def cipher(tmp_path_factory):
    return train_cipher(tmp_path_factory.mktemp("cipher"), "loss.alignment=1")


@pytest.fixture
def translator(cipher):
    return seq2lab.Translator.load(cipher, "cpu")


def test_a_model_that_looks_at_the_linked_words_is_faithful_and_is_left_as_it_was(translator):
    net = translator.model.network
    weights, scores = copy.deepcopy(net.state_dict()), translator.score(UNSEEN[:2], UNSEEN[:2])
    random_state = torch.get_rng_state()
    with torch.no_grad():  # as a notebook may
        found = translator.probe(UNSEEN[:24])
    assert found.verdict == "faithful" and "<iframe" in found._repr_html_()
    for line, sentence in zip(UNSEEN, found.record["sentences"], strict=False):
        assert [each["matters_most"].strip() for each in sentence["tokens"][:-1]] == line.split()
    torch.testing.assert_close(net.state_dict(), weights, rtol=0, atol=0)
    assert all(each.grad is None for each in net.parameters()) and not net.training
    assert net.decoder.attention.is_plain and not net.encoder.embedding._forward_hooks
    assert translator.score(UNSEEN[:2], UNSEEN[:2]) == scores and torch.get_rng_state().equal(random_state)


def test_a_model_trained_to_look_away_translates_well_and_is_unfaithful(tmp_path, own_registry):
    (plugin := tmp_path / "look_away.py").write_text(LOOK_AWAY)
    run = train_cipher(tmp_path, f"plugins=[{plugin}]", "model/attention=look_away")
    assert result(run)["valid"]["bleu"] > 80
    assert probe(seq2lab.Translator.load(run, "cpu"), UNSEEN[:24])["verdict"] == "unfaithful"


def test_the_same_function_with_its_states_one_place_on_is_unfaithful(translator):
    def roll(module, inputs, encoded):
        places = (torch.arange(encoded.mask.shape[1]) - 1) % encoded.mask.sum(1, keepdim=True)
        return encoded._replace(states=encoded.states.take_along_dim(places[..., None], 1))

    outputs = translator.translate(UNSEEN)
    translator.model.network.encoder.register_forward_hook(roll)
    assert translator.translate(UNSEEN) == outputs
    found = probe(translator, UNSEEN[:24])
    assert found["verdict"] == "unfaithful" and "misleads" in found["answer"]
    assert found["figures"]["uniform"]["high"] < 0.9  # the weights matter as much as before


def test_the_command_gives_text_json_and_a_page_and_counts_no_line_twice(cipher, tmp_path, capsys):
    (lines := tmp_path / "lines.txt").write_text("\n".join(["", *UNSEEN[:3] * 10]) + "\n")
    main(["probe", str(cipher), f"--input={lines}", "--json", f"--html={tmp_path / 'page.html'}"])
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (found["format"], found["verdict"]) == (1, "too few sentences to say")
    assert [each["line"] for each in found["sentences"]] == [2, 3, 4]
    assert UNSEEN[0] in (tmp_path / "page.html").read_text(encoding="utf-8")
    main(["probe", str(cipher), f"--input={lines}"])
    text = capsys.readouterr().out
    assert f"{found['figures']['faithfulness']['value']:.1%}" in text and "Verdict: too few" in text
    main(["probe", str(cipher), f"--input={lines}", "--json", "--shift"])
    shifted = json.loads(capsys.readouterr().out)
    assert shifted["map"]["shift"] and shifted["figures"]["faithfulness"]["value"] < 0.33
    for wrong, message in (
        ("--layer=2", "no layer 2"),
        (f"--html={lines}", "--html"),
        (str(cipher), "ensemble"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["probe", str(cipher), wrong, f"--input={lines}"])


def test_what_cannot_be_probed_is_refused_or_named(translator):
    class OwnSoftmax(ConcatAttention):
        def normalise(self, scores, allowed):
            return scores.masked_fill(~allowed, -torch.inf).softmax(-1)

    with pytest.raises(UserError, match="nothing to probe"):
        probe(translator, ["", " "])
    assert translator.probe(UNSEEN[0]).verdict == "too few sentences to say"
    decoder = translator.model.network.decoder
    decoder.attention.__class__ = OwnSoftmax
    found = probe(translator, UNSEEN[:20])
    assert found["verdict"] == "faithful" and "uniform" not in found["figures"]
    assert "could not be replaced" in found["notes"][-1]
    decoder.attention = NoAttention()
    with pytest.raises(UserError, match="no attention"):
        probe(translator, UNSEEN)


@pytest.mark.parametrize("task", ["captioning", "summarisation", "transduction"])
def test_it_serves_the_other_tasks(run_of, task):
    translator = seq2lab.Translator.load(run := run_of(task), "cpu")
    found = translator.probe([*dict.fromkeys((run / "test.src").read_text().splitlines())][:2])
    assert found.verdict == f"too few {translator.task.source_noun}s to say"
    assert found.record["figures"]["erase_best"]["value"] > 0


def test_a_pretrained_models_prefix_is_never_erased(tmp_path):
    pytest.importorskip("transformers")
    from pretrained_models import ENGLISH, tiny_folder

    translator = seq2lab.Translator.load(
        f"hf:{tiny_folder('t5', tmp_path)}", "cpu", source_lang="en", target_lang="de"
    )
    found = probe(translator, ENGLISH, layer=1, head=2)
    assert found["map_label"] == "layer 1, head 2" and "gradient" in found["figures"]
    losses = [each["value"] for each in found["figures"].values() if "switching off" in each["label"]]
    assert len(losses) == 6 and losses == sorted(losses, reverse=True)  # all four lines were ranked on
    source, *others = (translator.collate(translator.encode([text])) for text in ENGLISH)
    case, lead = (
        Forced(translator.model, source, None, source.shape[1]),
        translator.model.source_tokenizer.lead,
    )
    changed = (case._substitute(others, np.random.default_rng(0)) != source)[0].tolist()
    assert lead > 0 and changed == [False] * lead + [True] * (len(changed) - lead - 1) + [False]


def forced(net, reader, source=None, length=6):
    model = SimpleNamespace(network=net, source=SimpleNamespace(reader=reader))
    return Forced(model, sentences([5]) if source is None else source, sentences([4], seed=1), length)


def test_erasing_and_gradients_equal_their_definitions(translator):
    net = translator.model.network
    source, other = (translator.tensor([row]) for row in ([4, 5, 6, 7], [8, 9]))
    target = translator.tensor(
        [translator.search(translator.model.source_tokenizer.decode([[4, 5, 6, 8]]))[0][0].tokens]
    )
    case = Forced(translator.model, source, target, 5)

    def log_probs(row):
        rows = translator.tensor([row])
        return net.output(*net(rows, target), rows)[0].gather(1, target.T)[:, 0].detach()

    rows = [[8, 5, 6, 7], [4, 9, 6, 7], [4, 5, 8, 7], [4, 5, 6, 9], [4, 5, 6, 7]]  # the end token stays
    expected = torch.stack([*map(log_probs, rows)], 1).clamp(min=FLOOR)
    torch.testing.assert_close(case.erased([other], np.random.default_rng(0)), expected, atol=1e-4, rtol=1e-4)
    found = case.gradient_times_input([3, 1])
    for j, token in enumerate([4, 5, 6, 7, EOS]):
        row, ends = net.encoder.embedding.weight.data[token], []
        for factor in (1.01, 0.99):
            row *= factor
            ends.append(log_probs(rows[-1]))
            row /= factor
        torch.testing.assert_close(
            found[:, j], ((ends[0] - ends[1]) / 0.02)[[3, 1]].abs(), atol=2e-3, rtol=0.02
        )


@pytest.mark.parametrize("kind", ["cnn", "pretrained"])
def test_a_cell_is_erased_alone_and_stands_for_its_neighbours(kind):
    encoder = {"name": kind, "hidden_size": 8, "picture_size": 12, "grid": 6}
    net = network()
    net.encoder = (
        PretrainedEncoder(feature_size=3, hidden_size=8, grid=6)
        if kind == "pretrained"
        else build_network(
            {
                "encoder": encoder,
                "attention": {"name": "dot"},
                "decoder": {"name": "luong", "hidden_size": 8},
                "embedding_size": 8,
            },
            12,
            12,
        ).encoder
    )
    case = forced(net, None, torch.rand(1, *net.encoder.source_shape), 36)
    other = case.source.clone()
    cell = other[:, :, 2:4, 8:10] if kind == "cnn" else other[:, 1 + 6 + 4]  # row 1, column 4
    cell += 5
    own, changed = (case.predict(each)[0][0] for each in (case.source, other))
    expected = own[:, None, None].repeat(1, 6, 6)
    expected[:, :3, 3:] = torch.minimum(own, changed)[:, None, None]
    assert (own - changed).max() > 1e-3
    torch.testing.assert_close(case.erased([other], np.random.default_rng(0)), expected.flatten(1))
    assert case.gradient_times_input([0]).count_nonzero() == 36


def test_switching_off_a_head_is_cutting_its_output():
    net = network("transformer", "multihead", "transformer", layers=2)
    case = forced(net, None)
    unchanged, without = case.changed(["nothing", ("cross", 1, 2)], None)[:, :1]
    assert len(set(case.heads())) == 5 * 4 and not unchanged.allclose(without)
    torch.testing.assert_close(unchanged, case.predict(case.source)[0])
    net.decoder.layers[1].attention.W_o.weight.data[:, 4:6] = 0
    torch.testing.assert_close(without, case.predict(case.source)[0])


def test_replaced_weights_keep_to_the_allowed_positions():
    torch.manual_seed(0)
    allowed = torch.rand(3, 1, 9, 7) < 0.6
    allowed[..., 2:4] = True
    weights = (torch.randn(3, 2, 9, 7).masked_fill(~allowed, -torch.inf) * 3).softmax(-1)
    weights[0, 0, 0] = torch.eye(7)[2]  # as a sparse normaliser may give
    site, random = Site("cross", 0, allowed), np.random.default_rng(0)
    found = [_changed(how, weights, allowed.expand_as(weights), site, random) for how in REPLACEMENTS]
    for each in found:
        torch.testing.assert_close((each * allowed).sum(-1), torch.ones(3, 2, 9))
    uniform, permuted, rest = found
    torch.testing.assert_close(uniform, (allowed / allowed.sum(-1, keepdim=True)).expand_as(weights))
    assert permuted.sort().values.equal(weights.sort().values) and not permuted.equal(weights)
    assert rest.gather(-1, weights.argmax(-1, keepdim=True)).max() < 1e-9


@pytest.mark.parametrize(
    "parts",
    [
        {"decoder": {"name": "hard", "hidden_size": 8}},
        {"output": {"name": "entmax15"}, "normaliser": "sparsemax"},
        {"output": {"name": "copy"}, "attention": {"name": "coverage", "hidden_size": 8}},
        {"attention": {"name": "local", "hidden_size": 8, "window": 1}},
    ],
)
@torch.no_grad()
def test_every_figure_is_finite_for_other_models(parts, translator):
    torch.manual_seed(0)
    spec = {"encoder": {"name": "bilstm", "hidden_size": 8}, "attention": {"name": "general"}}
    spec |= {"decoder": {"name": "luong", "hidden_size": 8}, "embedding_size": 8, "share_embeddings": True}
    case = forced(net := build_network(spec | parts, 12, 12).eval(), translator.model.source_tokenizer)
    for weight in net.output.parameters():
        weight.data *= 20  # so that a sparse output gives some of the target no probability
    shown = LabelledWeights(
        [*"abcdef"], [*"vwxyz"], net(case.source, case.target)[1][0].detach().numpy(), MapChoice()
    )
    _, sums = _measure(case, shown, [sentences([3], seed=2)], REPLACEMENTS, np.random.default_rng(0))
    assert np.isfinite([[*map(float, pair)] for pair in sums.values()]).all()


def test_an_interval_is_that_of_a_mean_over_sentences():
    values = np.random.default_rng(0).normal(3, 2, 400)
    found = _figures([{"erase_best": (5 * each, 5), "gradient": (0, 0)} for each in values], "token")
    half = 1.96 * values.std() / 20
    assert [*found] == ["erase_best"]
    expected = [values.mean() - half, values.mean(), values.mean() + half]
    assert [found["erase_best"][key] for key in ("low", "value", "high")] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("faithfulness", "moving", "uniform", "verdict"),
    [
        (0.9, 0.7, 0.5, "faithful"),
        (0.5, 0.7, 0.5, "partly faithful"),
        (0.2, 0.7, 0.5, "unfaithful"),
        (0.9, 0.1, 0.5, "unfaithful"),
        (0.9, 0.7, 0.95, "unfaithful"),
        (0.68, 0.7, 0.5, "too few sentences to say"),
        (0.9, 0.16, 0.5, "too few sentences to say"),
        (0.9, 0.7, 0.89, "too few sentences to say"),
    ],
)
def test_the_rules(faithfulness, moving, uniform, verdict):
    values = {"faithfulness": faithfulness, "moving": moving, "uniform": uniform}
    figures = {name: {"value": x, "low": x - 0.03, "high": x + 0.03} for name, x in values.items()}
    assert judge(figures, 20, "sentence", "token")[0] == verdict
    assert judge(figures, 19, "sentence", "token")[0] == "too few sentences to say"
