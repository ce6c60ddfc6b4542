"""Products in bfloat16 and int8: against their equations, and as a user of a loaded model meets them."""

import copy
import random

import pytest
import torch

from pretrained_models import ENGLISH, tiny_folder
from seq2lab import Translator
from seq2lab.accelerate import fast_beam, set_precision, speed_up, weights_reused
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.multihead import MOST_QUERIES
from seq2lab.accelerate.cpu.products import Factor
from seq2lab.accelerate.linear import report_unrounded
from seq2lab.cli.main import main
from seq2lab.errors import UserError
from seq2lab.models.build import build_network
from seq2lab.search.scoring import Scoring
from tiny import sentences

TEXTS = ["I see the dog.", "The cat eats a red apple."]


@pytest.fixture(autouse=True)
def needs_the_kernels():
    if not kernels.library():
        pytest.skip("needs the C kernels")


@pytest.fixture(params=["bf16", "int8", "int8 with AVX2 alone"])
def precision(request, monkeypatch):
    name, library = request.param[:4], kernels.library
    if not kernels.processor_flags(name):
        pytest.skip("needs a processor with bfloat16")
    if name != request.param:
        with monkeypatch.context() as patch:
            patch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
            narrow = kernels.load(kernels.processor_flags(name))
        monkeypatch.setattr(kernels, "library", lambda *given: narrow if given else library())
    return name


def test_a_product_is_as_close_as_its_rounding_allows(precision):
    dice = random.Random(0)
    torch.manual_seed(0)
    for _ in range(30):
        rows, depth, columns = (dice.choice([1, 3, 6, 7, 16, 33, 97, 257, 1530]) for _ in range(3))
        weight, inputs = torch.randn(depth, columns).T, torch.randn(depth, rows).T
        bias, before = torch.randn(columns), torch.randn(rows, columns)
        if precision == "bf16":
            exact, bound = inputs.bfloat16().double() @ weight.bfloat16().double().T, 1e-3
        else:  # the errors, of at most half a step each, add up like a random walk
            exact, bound = inputs.double() @ weight.double().T, 0.2 * depth**0.5
        found = Factor(weight, bias, precision)(inputs), Factor(weight, None, precision)(inputs, before + 0)
        expected = exact + bias, exact + before
        torch.testing.assert_close(found, expected, atol=bound, rtol=0, check_dtype=False)
        assert (found[0] - expected[0]).square().mean().sqrt() < bound / 4


def test_the_largest_terms_do_not_saturate_and_nan_is_not_hidden(precision):
    weight = torch.ones(40, 64)
    weight[1], weight[2], weight[:, 5] = -1, 0, 0
    inputs = torch.tensor([[1.0], [-1], [0], [torch.nan], [-torch.nan]]).repeat(1, 64)
    inputs[3:, 1:] = 1
    found = Factor(weight, None, precision)(inputs)
    torch.testing.assert_close(found, inputs @ weight.T, equal_nan=True, atol=1e-3, rtol=0)


def test_a_large_input_with_small_weights_costs_the_others_nothing(precision):
    torch.manual_seed(0)
    weight, inputs = torch.randn(64, 256), torch.randn(20, 256)
    weight[:, 7] /= 1000
    inputs[:, 7] *= 1000
    exact = inputs @ weight.T
    assert (Factor(weight, None, precision)(inputs) - exact).norm() < 0.02 * exact.norm()


def test_neither_other_rows_nor_threads_change_a_product(precision):
    torch.manual_seed(0)
    weight, inputs = torch.randn(70, 300), torch.randn(200, 300) * 10 ** torch.randn(200, 1)
    alone = torch.cat([Factor(weight, None, precision)(row) for row in inputs.split(1)])
    torch.set_num_threads(3)
    try:
        assert torch.equal(Factor(weight, None, precision)(inputs), alone)
    finally:
        torch.set_num_threads(1)


def transformer(precision):
    torch.manual_seed(0)
    half = {"name": "transformer", "hidden_size": 32, "layers": 2, "heads": 2}
    parts = {"encoder": half, "attention": {"name": "multihead", "heads": 2}, "decoder": half}
    network = build_network(parts | {"embedding_size": 32}, 70, 70).eval()
    speed_up(network)
    assert set_precision([network], precision) == precision
    return network


@torch.inference_mode()
def test_every_product_of_a_transformer_is_rounded_and_its_step_stays_close(precision, monkeypatch):
    source, calls, call = sentences([3, 9], 70), set(), kernels.call
    networks = transformer("float32"), copy.deepcopy(transformer(precision))

    def note(name, *given, precision="float32"):
        calls.add((name, precision))
        call(name, *given, precision=precision)

    exact, _ = networks[0].step(torch.tensor([4, 5]), networks[0].start(source))
    monkeypatch.setattr(kernels, "call", note)
    rounded, _ = networks[1].step(torch.tensor([4, 5]), networks[1].start(source))
    assert 1e-4 < (rounded - exact).abs().max() < 0.1
    assert {("decoder_layer", precision), ("multiply", precision)} <= calls
    assert ("multiply", "float32") not in calls


@torch.inference_mode()
def test_a_transformers_output_does_not_depend_on_its_batch():
    network, lengths = transformer("int8"), [5, 30, MOST_QUERIES + 3, MOST_QUERIES + 40]
    source, beam = sentences(lengths, 70), fast_beam(network, [network], cuda_graphs=False)
    with weights_reused():
        together = beam(source, Scoring.create([6] * 4, 1), 3).hypotheses()
        for row, length in enumerate(lengths):
            alone = source[row : row + 1, : length + 1]
            assert beam(alone, Scoring.create([6], 1), 3).hypotheses() == [together[row]]
            assert torch.equal(
                network.encoder(alone).states[0], network.encoder(source).states[row, : length + 1]
            )


def test_gradients_are_those_of_float32():
    source, target = sentences([3, 9], 70), sentences([4, 2], 70)
    networks = transformer("float32"), transformer("int8")
    for network in networks:
        network.loss(source, target).total.backward()
    assert all(map(torch.equal, *([each.grad for each in network.parameters()] for network in networks)))


def log_probs(translator, texts=TEXTS):
    return torch.tensor([each.log_prob for each in translator.score(texts, texts)])


@pytest.mark.parametrize("model", ["run", "ensemble", "t5", "bart"])
def test_a_loaded_model_searches_and_scores_in_its_precision(model, tiny_run, tmp_path):
    if model in ("run", "ensemble"):
        path, given, texts = [tiny_run] * (1 + (model == "ensemble")), {}, TEXTS
    else:
        path, texts = f"hf:{tiny_folder(model, tmp_path)}", ENGLISH[:2]
        given = {"source_lang": "en", "target_lang": "de"}
    exact, rounded = (Translator.load(path, "cpu", precision=each, **given) for each in ("float32", "int8"))
    assert rounded.precision == "int8"
    assert 1e-5 < (log_probs(rounded, texts) / log_probs(exact, texts) - 1).abs().max() < 0.02
    [[ours]], [[theirs]] = (each.search(texts[:1], max_length=4) for each in (rounded, exact))
    assert 1e-5 < abs(ours.log_prob - theirs.log_prob) < 0.3


def test_edited_weights_and_hooks_take_effect(tiny_run, caplog):
    exact, rounded = (Translator.load(tiny_run, "cpu", precision=each) for each in ("float32", "int8"))
    before = log_probs(rounded)
    for each in (exact, rounded):
        each.model.network.output.project.weight.data *= 2
    assert (log_probs(rounded) - log_probs(exact)).norm() < 0.1 * (before - log_probs(exact)).norm()

    report_unrounded.cache_clear()
    rounded.model.network.output.project.register_forward_hook(lambda module, given, output: 0 * output)
    [(_, uniform), *_] = rounded.score(TEXTS[:1], TEXTS[:1])[0].tokens
    assert uniform == pytest.approx(-torch.tensor(len(rounded.model.target_tokenizer)).log().item())
    assert caplog.text.count("keeps its precision") == 1


def test_a_layer_of_a_users_own_is_named(caplog):
    network = transformer("float32")
    network.output.project.__class__ = type("Own", (torch.nn.Linear,), {})
    report_unrounded.cache_clear()
    set_precision([network], "int8")
    assert "keeps its precision" in caplog.text


def test_without_its_kernel_a_model_says_that_it_runs_in_float32(tiny_run, monkeypatch, caplog):
    library = kernels.library
    monkeypatch.setattr(kernels, "library", lambda *given: None if given else library())
    translator = Translator.load(tiny_run, "cpu", precision="int8")
    assert translator.precision == "float32" and "runs in float32" in caplog.text
    assert torch.equal(log_probs(translator), log_probs(Translator.load(tiny_run, "cpu")))


def test_what_cannot_have_a_precision_is_refused(tiny_run, monkeypatch):
    with pytest.raises(UserError, match="no precision 'bfloat16'"):
        Translator.load(tiny_run, precision="bfloat16")
    with pytest.raises(UserError, match="GPU cannot run int8"):
        set_precision([transformer("float32").to("meta")], "int8")
    translator = Translator.load(tiny_run, "cpu", precision="int8")
    with pytest.raises(UserError, match="Leave out --precision"):
        translator.translate(TEXTS, search="exact")
    with pytest.raises(UserError, match="Leave out --precision"):
        translator.probe(TEXTS)
    monkeypatch.setenv("SEQ2LAB_PLAIN", "linear")
    with pytest.raises(UserError, match="SEQ2LAB_PLAIN"):
        Translator.load(tiny_run, "cpu", precision="int8")


def test_the_option_reaches_the_model(tiny_run, tmp_path, capsys):
    (lines := tmp_path / "lines").write_text("\n".join(TEXTS), encoding="utf-8")
    given, printed = [str(tiny_run), "--device", "cpu", "--input", str(lines)], set()
    for precision in ("float32", "int8"):
        main(["translate", *given, "--json", "--precision", precision])
        printed.add(capsys.readouterr().out)
    assert len(printed) == 2
    with pytest.raises(SystemExit):
        main(["diagnose", *given, "--reference", str(lines), "--precision", "int8"])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_bf16_on_a_gpu(tiny_run):
    exact, rounded = (Translator.load(tiny_run, "cuda", precision=each) for each in ("float32", "bf16"))
    assert 1e-5 < (log_probs(rounded) / log_probs(exact) - 1).abs().max() < 0.02
    assert len(rounded.translate(TEXTS)) == 2
