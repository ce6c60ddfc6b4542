"""A tiny model of each pretrained family, against transformers' own forward pass and generate()."""

import copy
import itertools
import warnings
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import pytest
import torch
import transformers

from pretrained_models import CODES, ENGLISH, FAMILIES, GERMAN, PREFIXES, tiny_folder
from seq2lab import Translator
from seq2lab.accelerate import speed_up
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.inference.store import load_model, new_model, save_model
from seq2lab.models.interventions import intervene, weights_by_head
from seq2lab.search.exact import exact_search
from seq2lab.search.scoring import Hypothesis, Scoring

each_family = pytest.mark.parametrize("family", FAMILIES)


class Theirs(NamedTuple):
    """A folder as a user of transformers opens it."""

    family: str
    model: Any
    tokenizer: Any

    @classmethod
    def open(cls, family, folder):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")
        codes = dict(zip(("src_lang", "tgt_lang"), CODES.get(family, ()), strict=False))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
            return cls(family, model, transformers.AutoTokenizer.from_pretrained(folder, **codes))

    def inputs(self, texts):
        return self.tokenizer(
            [PREFIXES.get(self.family, "") + text for text in texts], padding=True, return_tensors="pt"
        )

    @property
    def forced(self):
        """The options with which each family's model card asks for German."""
        if self.family not in CODES:
            return {}
        token = "__de__" if self.family == "m2m100" else CODES[self.family][1]
        option = "decoder_start_token_id" if self.family == "mbart" else "forced_bos_token_id"
        return {option: self.tokenizer.convert_tokens_to_ids(token)}

    def generate(self, texts, **options):
        rows = self.model.generate(**self.inputs(texts), **options)
        return [text.strip() for text in self.tokenizer.batch_decode(rows, skip_special_tokens=True)], rows


@pytest.fixture(scope="module")
def pair_of(tmp_path_factory):
    @cache
    def pair(family):
        folder = tiny_folder(family, tmp_path_factory.mktemp(family))
        ours = Translator.load(f"hf:{folder}", "cpu", source_lang="en", target_lang="de")
        return ours, Theirs.open(family, folder)

    return pair


@each_family
def test_forced_log_probabilities_and_attention_are_transformers_own(pair_of, family):
    ours, theirs = pair_of(family)
    targets = ours.model.target_tokenizer.encode(GERMAN)
    with torch.no_grad():
        by_head = weights_by_head(
            ours.model.network, ours.collate(ours.encode(ENGLISH)), ours.tensor(targets)
        )
    for row, scored in enumerate(ours.score(ENGLISH, GERMAN)):
        labels = theirs.tokenizer(text_target=GERMAN[row], return_tensors="pt").input_ids
        with torch.no_grad():
            found = theirs.model(
                **theirs.inputs(ENGLISH[row : row + 1]), labels=labels, output_attentions=True
            )
        first = int(family in ("bart", "mbart50", "m2m100", "nllb"))  # a forced token has no probability
        own = slice(first, first + len(scored.tokens))
        expected = found.logits.log_softmax(-1).gather(-1, labels[..., None])[0, own, 0]
        assert [each for _, each in scored.tokens] == pytest.approx(expected.tolist(), abs=2e-4)
        assert labels.shape[1] == len(scored.tokens) + (first or family == "mbart")
        weights = torch.cat(found.cross_attentions)[:, :, own]
        rows, columns = weights.shape[2:]
        torch.testing.assert_close(by_head[row, :, :, :rows, :columns], weights, atol=1e-4, rtol=0)


@each_family
def test_greedy_search_is_that_of_generate(pair_of, family):
    ours, theirs = pair_of(family)
    found = [best for [best] in ours.search(ENGLISH, search="greedy")]
    texts, rows = theirs.generate(ENGLISH, **theirs.forced)
    start, foreign = ours.model.target_tokenizer.settled["start"], ours.model.target_tokenizer.foreign
    for best, row in zip(found, rows.tolist(), strict=True):
        tokens = start + [foreign[token] for token in best.tokens]
        assert row[: len(tokens)] == tokens
        assert row[len(tokens) :][:1] in ([], [foreign[EOS]])
    assert len({tuple(best.tokens) for best in found}) > 1
    assert [best.text for best in found] == [text.removeprefix("__de__").strip() for text in texts]


@each_family
def test_results_do_not_depend_on_the_batch(pair_of, family):
    ours, _ = pair_of(family)
    for options in ({"beam_size": 3, "n_best": 2}, {"search": "sample", "n_best": 2}):
        together, alone = (
            [*itertools.chain(*ours.search(ENGLISH, batch_size=size, **options))] for size in (4, 1)
        )
        assert [each.tokens for each in together] == [each.tokens for each in alone]
        assert [each.log_prob for each in together] == pytest.approx(
            [each.log_prob for each in alone], abs=1e-3
        )


@each_family
@torch.inference_mode()
def test_exact_search_finds_what_brute_force_does(pair_of, family):
    """Over five tokens and three steps, where greedy search starts it badly."""
    ours, _ = pair_of(family)
    network, words = ours.model.network, [5, 8, 11, 14, 17]
    banned = [token for token in range(len(ours.model.target_tokenizer)) if token not in (*words, EOS)]
    sources = ours.encode(ENGLISH[:2])
    scoring = Scoring.create([4, 4], 1.0, banned)
    found = exact_search(network, ours.collate(sources), scoring, [Hypothesis([], -99.0, -99.0)] * 2, 10_000)
    every = [list(each) for length in range(4) for each in itertools.product(words, repeat=length)]
    target = ours.tensor(every)
    for source, best in zip(sources, found, strict=True):
        rows = ours.collate([source] * len(every))
        log_probs = network.output(*network(rows, target), rows).gather(-1, target[..., None])[..., 0]
        scores = (log_probs * (target != PAD)).sum(1) / (target != PAD).sum(1)
        assert (best.tokens, best.proven) == (every[scores.argmax()], True)
        assert best.score == pytest.approx(float(scores.max()), abs=1e-4)


@each_family
def test_a_saved_model_opens_here_and_in_transformers(pair_of, family, tmp_path):
    ours, _ = pair_of(family)
    save_model(ours.model, tmp_path)
    assert [path.name for path in tmp_path.glob("*.safetensors")] == ["model.safetensors"]
    assert Translator.load(tmp_path, "cpu").search(ENGLISH) == ours.search(ENGLISH)
    # No option is needed now: the folder says how to start, and how long to go on.
    _, again = Theirs.open(family, tmp_path).generate(ENGLISH, num_beams=1)
    foreign, start = ours.model.target_tokenizer.foreign, len(ours.model.target_tokenizer.settled["start"])
    for [best], row in zip(ours.search(ENGLISH, search="greedy"), again.tolist(), strict=True):
        assert row[start:][: len(best.tokens) + 1] == [foreign[token] for token in (*best.tokens, EOS)]


@each_family
def test_labels_spell_the_text(pair_of, family):
    ours, _ = pair_of(family)
    for tokenizer, text in zip(ours.model.tokenizers, (ENGLISH[0], GERMAN[0]), strict=True):
        [row] = tokenizer.encode([text])
        own = slice(tokenizer.lead, len(row) - tokenizer.tail)
        assert "".join(tokenizer.labels(row)[own]).strip() == text
        odd = "the 中文 dog … a </s> <pad> park"
        [row] = tokenizer.encode([odd])
        labels = tokenizer.spell(odd, row)
        assert len(labels) == len(row) and PAD not in row and EOS not in row
        assert "".join(labels[tokenizer.lead : len(row) - tokenizer.tail]).strip() == odd
    assert ours.model.target_tokenizer.decode(ours.model.target_tokenizer.encode(GERMAN)) == GERMAN


@pytest.mark.parametrize("family", ["t5", "bart", "mbart"])
def test_gradients_are_those_of_transformers(pair_of, family):
    ours, theirs = pair_of(family)
    network = copy.deepcopy(ours.model.network)
    targets = ours.model.target_tokenizer.encode(GERMAN)
    network.loss(ours.collate(ours.encode(ENGLISH)), ours.tensor(targets)).total.backward()
    labels = theirs.tokenizer(text_target=GERMAN, padding=True, return_tensors="pt").input_ids
    logits = theirs.model(**theirs.inputs(ENGLISH), labels=labels).logits
    counts = ~torch.isin(labels, torch.tensor(theirs.tokenizer.all_special_ids))
    counts |= labels == theirs.tokenizer.eos_token_id
    loss = torch.nn.functional.cross_entropy(logits[counts], labels[counts], reduction="sum")
    expected = torch.autograd.grad(loss, [*theirs.model.parameters()])
    for weight, gradient in zip(network.pretrained.parameters(), expected, strict=True):
        torch.testing.assert_close(weight.grad, gradient, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_fast_paths_serve_it_and_change_nothing(pair_of, family, monkeypatch):
    ours, _ = pair_of(family)
    monkeypatch.setattr("seq2lab.accelerate.pretrained.TOKENS", 60)
    assert {"multihead", "loss", "encoder", "linear"} <= {*speed_up(ours.model.network)}
    fast = ours.search(ENGLISH, beam_size=3)
    monkeypatch.setenv("SEQ2LAB_PLAIN", "all")
    model = new_model(ours.model.spec, *ours.model.tokenizers)
    model.network.eval().load_state_dict(ours.model.network.state_dict())
    for [plain], [best] in zip(Translator(model).search(ENGLISH, beam_size=3), fast, strict=True):
        assert (plain.tokens, plain.log_prob) == (best.tokens, pytest.approx(best.log_prob, abs=1e-4))


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_an_intervention_reaches_every_attention(pair_of, family):
    ours, _ = pair_of(family)
    before = ours.score(ENGLISH[:1], GERMAN[:1])[0].log_prob
    for place in itertools.product(("encoder", "decoder", "cross"), range(2)):
        with intervene(ours.model.network, lambda weights, site, place=place: weights * (site[:2] != place)):
            assert abs(ours.score(ENGLISH[:1], GERMAN[:1])[0].log_prob - before) > 1e-3


def test_another_normaliser_is_stored_where_transformers_does_not_look(pair_of, tmp_path):
    ours, _ = pair_of("bart")
    spec = replace(ours.model.spec, network=ours.model.spec.network | {"normaliser": "sparsemax"})
    model = new_model(spec, *ours.model.tokenizers)
    model.network.eval().load_state_dict(ours.model.network.state_dict())
    save_model(model, tmp_path)
    sparse = Translator(load_model(tmp_path))
    assert (sparse.attention(ENGLISH[0], GERMAN[0], layer=1, head=1).weights == 0).any()
    with pytest.raises(OSError, match=r"model\.safetensors"):
        Theirs.open("bart", tmp_path)


def test_a_step_reads_no_value_from_its_device(pair_of):
    network = copy.deepcopy(pair_of("bart")[0].model.network).to("meta")
    source, rows = (
        torch.ones(2, 5, dtype=torch.long, device="meta"),
        torch.ones(6, dtype=torch.long, device="meta"),
    )
    with torch.no_grad():
        state = network.select(network.step(source[:, 0], network.start(source))[1], rows)
        assert network.step(rows, state)[0].shape == (6, len(network.decoder.foreign))
    # A sentence's keys are held once, however many hypotheses it has.
    assert [len(state.decoder.sources[0].keys), len(state.decoder.pasts[0].keys)] == [2, 6]
