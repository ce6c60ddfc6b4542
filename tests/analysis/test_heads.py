"""Every layer and head of a Transformer, and the map that is shown when none is chosen."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch

from pretrained_models import tiny_folder
from seq2lab import Translator, UserError, intervene
from seq2lab.analysis import alignment, explanation
from seq2lab.cli.main import main
from seq2lab.data.links import Links, read_side
from seq2lab.inference.maps import MapChoice
from task_runs import WORDS
from tiny import train

TEXT = "bal kond miski sum tel"


def pairs(count, seed):
    """Each word is spelt backwards, and the first two change places."""
    dice = Random(seed)
    rows = [dice.sample(WORDS, dice.randint(4, 7)) for _ in range(count)]
    return [(" ".join(row), " ".join(word[::-1] for word in [row[1], row[0], *row[2:]])) for row in rows]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = tmp_path_factory.mktemp("heads") / "corpus.tsv"
    table.write_text("".join(f"{source}\t{target}\n" for source, target in pairs(2000, 0)))
    data = ["data=files", f"data.train={table}", "data.source_lang=en", "data.target_lang=fr"]
    model = [
        "model/encoder=transformer",
        "model/decoder=transformer",
        "model.hidden_size=32",
        "model.dropout=0",
    ]
    sizes = ["model.encoder.layers=1", "model.attention.heads=2", "tokenizer=word", "data.held_out_size=5"]
    steps = ["trainer.max_steps=120", "trainer.val_check_interval=120", "trainer.batch_size=32"]
    rate = ["optimizer.lr=0.01", "optimizer.warmup_steps=10"]
    return train(table.with_name("run"), *model, *sizes, *steps, *rate, data=data)


@pytest.fixture(scope="module")
def translator(run):
    return Translator.load(run, "cpu")


@pytest.fixture
def align(run, tmp_path, capsys):
    sources, targets = zip(*pairs(40, 1), strict=True)
    gold = [" ".join(["0-1 1-0", *(f"{n}-{n}" for n in range(2, len(s.split())))]) for s in sources]
    files = {"input": sources, "reference": targets, "gold": gold}
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))

    def command(*flags):
        capsys.readouterr()
        main(["align", str(run), *(f"--{name}={tmp_path / name}" for name in files), *flags])
        return capsys.readouterr().out

    return command


def test_by_head_is_what_each_layer_computes_and_the_options_pick_from_it(translator):
    layers, seen = translator.model.network.decoder.layers, []
    hooks = [layer.register_forward_hook(lambda _, __, out: seen.append(out[1][0])) for layer in layers]
    found = translator.attention(TEXT, "dnok lab", layer=2, head=1)
    for hook in hooks:
        hook.remove()
    assert found.by_head.shape == (3, 2, 3, 6)
    assert np.allclose(found.by_head, torch.stack(seen))
    assert np.array_equal(found.weights, found.by_head[1, 0])
    shifted = translator.attention(TEXT, "dnok lab", layer=3, shift=True)
    assert np.allclose(shifted.weights, found.by_head[2].mean(0)[[1, 2, 2]])
    assert "Layer 3, mean of heads, shifted" in [text.get_text() for text in shifted.figure().axes[0].texts]
    assert np.array_equal(
        [image.get_array() for image in found.grid().axes[0].images][3], found.by_head[1, 1]
    )


def test_each_sentence_is_shifted_within_its_own_block(translator):
    one = translator.attention("Bal kond.", layer=1, shift=True)
    both = translator.attention("Bal kond. Tel sum rom miski.", layer=1, shift=True, split_sentences=True)
    rows, columns = one.weights.shape
    assert len(both.source) > columns
    assert np.allclose(both.weights[:rows, :columns], one.weights, atol=1e-5)
    assert np.allclose(both.by_head[..., :rows, :columns], one.by_head, atol=1e-5)
    assert not both.by_head[..., :rows, columns:].any()


@pytest.mark.parametrize("which", [{"layer": 0}, {"layer": 4}, {"head": 3}, {"layer": 1, "head": -1}])
def test_a_map_that_does_not_exist_is_refused(translator, which):
    with pytest.raises(UserError, match=r"has no (layer|head)"):
        translator.attention(TEXT, **which)


def test_a_recurrent_model_has_one_map_without_a_name(tiny_run):
    found = Translator.load(tiny_run, "cpu").attention("The cat sleeps.", layer=1, head=1)
    assert np.array_equal(found.by_head, found.weights[None, None]) and str(found.choice) == ""


def test_the_default_is_near_the_best_layer_and_the_flags_give_the_ranked_scores(translator, align):
    default, ranking = json.loads(align("--json")), json.loads(align("--choose", "--json"))
    errors = [each["aer"] for each in ranking["maps"]]
    assert len(errors) == 3 * (1 + 2) * 2 and errors == sorted(errors) and errors[-1] > 0.5
    assert default["aer"] <= min(each["aer"] for each in ranking["maps"] if not each["head"]) + 0.03 < 0.2
    assert default["map"] == translator.attention(TEXT).choice._asdict()
    scored = json.loads(align(*ranking["flags"].split(), "--json"))
    assert scored["map"] == ranking["map"]
    assert scored["map"] | {name: scored[name] for name in ("precision", "recall", "aer")} in ranking["maps"]
    assert align("--choose").endswith(f"measure on others.\nUse {ranking['flags']}\n")
    with pytest.raises(SystemExit, match="Leave them out"):
        align("--choose", "--no-shift")


@pytest.mark.parametrize(("layer", "shift"), [(1, False), (1, True), (2, True)])
def test_the_default_finds_the_alignment_wherever_it_is_put(translator, layer, shift):
    good = translator.attention(TEXT).choice

    class Moved(Translator):
        def attention_by_head(self, rows, targets):
            found = super().attention_by_head(rows, targets)
            moved = [torch.full_like(each, 1 / each.shape[-1]) for each in found]
            for new, old in zip(moved, found, strict=True):
                new[layer - 1] = good.of(old).roll(int(shift), 0)
            return moved

    assert Moved(translator.model).attention(TEXT).choice == (layer, None, shift)
    guided = replace(translator.model, spec=replace(translator.model.spec, guided=True))
    assert Moved(guided).attention(TEXT).choice == (2, 1, False)


@pytest.mark.parametrize(("count", "head"), [(5, None), (30, 2)])
def test_a_single_head_is_advised_only_on_enough_pairs(translator, monkeypatch, count, head):
    def links(_, __, choices):
        right = {MapChoice(2, 2): 3, MapChoice(2): 2}
        return [[[(n, n) for n in range(right.get(each, 1))]] * count for each in choices]

    monkeypatch.setattr(alignment, "align", links)
    sure = frozenset((n, n) for n in range(3))
    ranked, advised = alignment.rank_maps(translator, [], [Links(sure, sure)] * count)
    assert next(iter(ranked)) == MapChoice(2, 2) and advised == MapChoice(2, head)


def test_a_page_keeps_only_the_heaviest_weights_of_a_large_model():
    by_head = (4 * torch.randn(12, 16, 60, 300, generator=torch.Generator().manual_seed(0))).softmax(-1)
    packed = explanation._packed(by_head)
    assert len(json.dumps(packed, separators=(",", ":"))) < 600_000
    gaps, kept = np.reshape(packed["layers"][4][7], (-1, 2)).T
    weights = (1000 * by_head[4, 6]).round().flatten().numpy()
    assert np.array_equal(gaps.cumsum(), np.flatnonzero(weights > packed["floor"]))
    assert np.array_equal(weights[gaps.cumsum()], kept) and len(kept) > 60


@pytest.mark.parametrize("family", ["t5", "mbart"])
def test_a_prefix_and_a_language_token_belong_to_no_word(family, tmp_path):
    translator = Translator.load(
        f"hf:{tiny_folder(family, tmp_path)}", "cpu", source_lang="en", target_lang="de"
    )
    source, target = translator.model.tokenizers
    side = read_side("a cat sleeps", source)
    assert [] in side.owners and len(side.owners) == len(side.tokens)
    for place, word in enumerate(side.words):
        own = [token for token, owners in zip(side.tokens, side.owners, strict=True) if place in owners]
        assert source.decode([own]) == [word]
    pair = side, read_side("eine Katze", target)
    [[links]] = alignment.align(translator, [pair], alignment.maps_to_link(translator))
    assert all(i < 3 and j < 2 for i, j in links)


def test_the_default_is_not_chosen_under_an_intervention(translator):
    fresh, sizes = Translator(translator.model), set()
    with intervene(translator.model.network, lambda weights, site: sizes.add(len(weights)) or weights):
        assert fresh.attention(TEXT, "one").choice == translator.attention(TEXT, "one").choice
    assert sizes == {1}
