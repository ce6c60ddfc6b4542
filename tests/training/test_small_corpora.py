"""R-Drop, and training in both directions."""

import copy

import pytest
import torch
from torch.distributions import Categorical, kl_divergence
from torch.nn.functional import cross_entropy

import tiny
from interruptions import train
from seq2lab.accelerate import speed_up
from seq2lab.data.tokenizer import PAD
from seq2lab.training.module import Seq2SeqModule


@pytest.mark.parametrize("fast", [False, True])
def test_the_loss_and_its_gradient_are_the_papers(fast):
    """Enough tokens for several slices of the fused loss, in rows of all lengths."""
    layer = tiny.network(vocab=37).output
    target = tiny.sentences(range(1, 20), vocab=37).repeat(2, 1)
    features = (3 * torch.randn(*target.shape, layer.project.in_features)).requires_grad_()
    logits, real = layer.project(features), target[:19] != PAD
    p, q = (Categorical(logits=half[real]) for half in logits.chunk(2))
    term = 5 * (kl_divergence(p, q) + kl_divergence(q, p)).sum() / 2
    expected = term + cross_entropy(logits.mT, target, ignore_index=PAD, reduction="sum", label_smoothing=0.1)
    ours = copy.deepcopy(layer)
    assert not fast or "loss" in speed_up(ours)
    total, _, logged = ours.paired_loss(features, None, None, target, 0.1, 5.0)
    assert (total.item(), logged.item()) == pytest.approx((expected.item(), term.item()), rel=1e-5)
    found, wanted = (
        torch.autograd.grad(loss, [features, *each.parameters()])
        for loss, each in [(total, ours), (expected, layer)]
    )
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


def test_only_dropout_makes_the_two_passes_differ():
    network, batch = tiny.network(dropout=0.5), (tiny.sentences([3, 6]), tiny.sentences([5, 2]))
    single, twice = network.loss(*batch, 0.1), network.loss(*batch, 0.1, consistency=5.0)
    torch.testing.assert_close(twice[:2], single[:2])
    assert network.train().loss(*batch, 0.1, consistency=5.0).terms["consistency"] > 0.01


def batches_of(folder, *overrides):
    seen, step = [], Seq2SeqModule.training_step

    def watched(module, batch):
        seen.append((batch.source.tolist(), batch.target.tolist()))
        return step(module, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Seq2SeqModule, "training_step", watched)
        train(folder, "model.share_embeddings=true", "trainer.max_steps=20", *overrides)
    return seen[-20:]


def test_some_early_steps_are_turned_and_the_term_is_logged(tmp_path):
    plain = batches_of(tmp_path / "plain")
    both = batches_of(tmp_path / "both", "trainer.both_directions=0.6", "loss.consistency=1")
    turned = [step for step in range(20) if both[step] != plain[step]]
    assert 2 < len(turned) < 10 and max(turned) < 12
    assert all(both[step] == plain[step][::-1] for step in turned)
    assert "train/consistency" in (tmp_path / "both/metrics.csv").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"), [([], "one vocabulary"), (["task=transduction"], "is for translation")]
)
def test_both_directions_need_translation_with_one_vocabulary(tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path, "trainer.both_directions=0.5", *overrides)


def test_consistency_needs_the_same_inputs_in_both_passes(tmp_path):
    with pytest.raises(SystemExit, match="Set one of them to 0"):
        train(tmp_path, "loss.consistency=1", "loss.scheduled_sampling=0.5")
