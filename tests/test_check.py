"""Each of `seq2lab.check`'s promises catches a part that breaks it, and terms of the loss add up rightly."""

import numpy as np
import pytest
import torch
from torch import nn

import seq2lab
from seq2lab.api.contract import SOURCE, TARGET
from seq2lab.errors import UserError
from seq2lab.inference.store import load_model
from seq2lab.models.attention import GeneralAttention
from seq2lab.models.decoders import LuongDecoder
from seq2lab.models.encoders import RecurrentEncoder
from seq2lab.models.output import SoftmaxOutput
from tiny import network, train

pytestmark = pytest.mark.usefixtures("own_registry")
PARENTS = {
    "encoder": RecurrentEncoder,
    "attention": GeneralAttention,
    "decoder": LuongDecoder,
    "output": SoftmaxOutput,
}


def changed(kind, method, change):
    """A built-in part whose `method` has its result passed through `change(result, self, *arguments)`."""

    def wrapped(self, *arguments, **keywords):
        return change(getattr(PARENTS[kind], method)(self, *arguments, **keywords), self, *arguments)

    return kind, type("Broken", (PARENTS[kind],), {method: wrapped})


def with_term(term):
    return "attention", type(
        "Broken", (GeneralAttention,), {"loss_terms": lambda _, batch: {"x": term(batch)}}
    )


def metric(statistics=lambda right: np.stack([right, right * 0 + 1], 1), score=lambda s: 100 * s[0] / s[1]):
    def rows(self, hypotheses, references):
        return statistics(np.array([float(h in r) for h, r in zip(hypotheses, references, strict=True)]))

    return "metric", type("Broken", (), {"statistics": rows, "score": lambda _, sums: score(sums)})


class Forgetful(GeneralAttention):
    """It keeps a sum on the state's own tensor."""

    def start(self, memory):
        return torch.zeros(memory.mask.shape)

    def attend(self, query, memory, carry):
        context, weights, _ = super().attend(query, memory, None)
        return context + carry.add_(1)[:, :1].view(*query.shape[:2], 1), weights, carry


class BatchNormed(RecurrentEncoder):
    """In training, the statistics count the padding. In evaluation they are fixed."""

    def __init__(self, **recurrent):
        super().__init__(**recurrent, dropout=0.3)
        self.batch_norm = nn.BatchNorm1d(self.size)

    def forward(self, source):
        encoded = super().forward(source)
        return encoded._replace(states=self.batch_norm(encoded.states.mT).mT * encoded.mask[..., None])


class Noisy(GeneralAttention):
    def keys(self, states):
        return nn.functional.dropout(super().keys(states), 0.3, self.training)


BROKEN = {
    "subclass of seq2lab.Encoder": ("encoder", nn.Identity),
    "subclass of seq2lab.Attention": ("attention", nn.Identity),
    "must return seq2lab.Encoded": changed("encoder", "forward", lambda out, *_: tuple(out)),
    "a summary .B,size": changed("encoder", "forward", lambda out, *_: out._replace(summary=out.states)),
    "encoder's states": changed("encoder", "recur", lambda out, *_: out + out[:, -1:]),
    "encoder's summary": changed("encoder", "_summarise", lambda out, _, states, lengths: states.mean(1)),
    "prediction in training": ("encoder", BatchNormed),
    "features must be": changed("decoder", "read_out", lambda out, *_: out[..., 1:]),
    "tensor .B,Q,V": changed("output", "forward", lambda out, *_: out[..., 1:]),
    "do not sum to 1": changed("output", "forward", lambda out, *_: out + 1),
    "is negative": changed("attention", "attend", lambda out, *_: (out[0], -out[1], None)),
    "Padding gets attention": changed("attention", "attend", lambda out, *_: (out[0], out[1] + 0.1, None)),
    "looks ahead": changed("decoder", "read_out", lambda out, *_: out + out.roll(-1, 1)),
    "changes a prediction": changed("attention", "score", lambda out, *_: out * out.shape[-1]),
    "step by step": changed("decoder", "read_out", lambda out, *_: out.cumsum(1)),
    "in place": ("attention", Forgetful),
    "Do not sum or average": with_term(lambda batch: batch.weights.square().mean()),
    "'x' counts padding": with_term(lambda batch: batch.weights.square().sum((1, 2))),
    "'x' has no gradient": with_term(lambda batch: batch.weights.argmax(-1)),
    "'x' is not finite": with_term(lambda batch: (batch.weights * batch.weights.log()).sum(-1)),
    "gradient of .* is not finite": with_term(lambda batch: (batch.weights * 0).sqrt().sum(-1)),
    "W.weight takes no part": changed("attention", "keys", lambda out, _, states: states),
    "cannot learn": changed("output", "forward", lambda out, *_: (out * 0).log_softmax(-1)),
    "a row for each example": metric(statistics=lambda right: right),
    "finite numbers": metric(statistics=lambda right: right[:, None] * np.nan),
    "one finite number": metric(score=lambda sums: sums),
    "do not add up": metric(statistics=lambda right: np.stack([right, right * 0 + len(right)], 1)),
    "scores wrong hypotheses": metric(score=lambda sums: 50.0),
    "times 100": metric(score=lambda sums: sums[0] / sums[1]),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_promise_is_named(message):
    with pytest.raises(UserError, match=f"fails its check.*{message}"):
        seq2lab.check(*BROKEN[message])


def test_a_fast_path_that_changes_a_gradient_is_named(monkeypatch):
    monkeypatch.setattr(
        "seq2lab.api.contract.speed_up", lambda model: model.output.project.bias.data.normal_()
    )
    with pytest.raises(UserError, match="fast paths change"):
        seq2lab.check("attention", "dot")


def test_sound_parts_pass_and_leave_the_random_state():
    before = torch.get_rng_state()
    seq2lab.check(*metric())
    seq2lab.check("attention", Noisy)
    seq2lab.check("decoder", "transformer", heads=2)
    assert torch.equal(before, torch.get_rng_state())


class Terms(nn.Module):
    def loss_terms(self, batch):
        lengths = batch.target_mask.sum(1)
        return {"token": batch.features[..., 0], "sentence": batch.encoded.summary[:, 0] / lengths}


def test_terms_of_inner_modules_add_up_over_real_tokens_only():
    model = network()
    plain = model.loss(SOURCE, TARGET, 0.1)
    model.encoder.inner, model.decoder.cells.inner = Terms(), Terms()
    filler = torch.full_like(TARGET[:1], seq2lab.PAD)
    loss = model.loss(torch.cat([SOURCE, SOURCE[:1]]), torch.cat([TARGET, filler]), 0.1)
    real = TARGET != seq2lab.PAD
    expected = {
        "token": 2 * model(SOURCE, TARGET)[0][..., 0][real].sum(),
        "sentence": 2 * (model.encoder(SOURCE).summary[:, 0] / real.sum(1)).sum(),
    }
    total = plain.total + sum(expected.values())
    torch.testing.assert_close(tuple(loss), (total, plain.nll, expected))
    assert plain.terms == {} and not any(term.requires_grad for term in loss.terms.values())
    weights = list(model.parameters())
    torch.testing.assert_close(torch.autograd.grad(loss.total, weights), torch.autograd.grad(total, weights))


class Copying(SoftmaxOutput):
    def forward(self, features, weights, source):
        copied = torch.zeros(*weights.shape[:2], 12).scatter_add(
            2, source[:, None].expand_as(weights), weights
        )
        gate = torch.sigmoid(features[..., :1] - 3)
        return ((1 - gate) * super().forward(features).exp() + gate * copied).log()


def test_an_output_layer_gets_the_weights_and_the_source_in_a_search_too():
    seq2lab.check("output", Copying)


def test_a_model_loads_whose_constructor_reads_a_tensor_and_its_errors_keep_their_traceback(tmp_path):
    @seq2lab.register("attention", "reading")
    class Reading(GeneralAttention):
        power = 0.5

        def __init__(self, **general):
            super().__init__(**general)
            self.scale = (torch.ones(()) ** float(self.power)).item()

    run = train(tmp_path, "model/attention=reading")
    assert load_model(run).network.decoder.attention.scale == 1
    Reading.power = "half"
    with pytest.raises(ValueError, match="half"):
        load_model(run)
