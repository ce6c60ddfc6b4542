"""Runs in CTranslate2's venv: converts a seq2lab Transformer, and translates lines of token ids with it.

usage:
  ctranslate2_commands.py convert MODEL_FOLDER CONVERTED
  ctranslate2_commands.py translate CONVERTED SOURCE OUTPUT BEAM BATCH_SIZE THREADS DEVICE LENGTH_PENALTY
      PRECISION TIMES
"""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from safetensors.numpy import load_file

SPECIAL = ["<pad>", "<unk>", "<s>", "</s>"]  # every other token is named by its id
POSITIONS = 1024
LAYER_NORM_EPSILON = 1e-5  # torch's


def convert(model: str, converted: str) -> None:
    network = json.loads(Path(model, "spec.json").read_bytes())["network"]
    weights = load_file(Path(model, "weights.safetensors"))
    # The file holds a tied matrix under one of its names.
    weights.setdefault("output.project.weight", weights.get("decoder.embedding.weight"))
    weights.setdefault("decoder.embedding.weight", weights["output.project.weight"])

    def linear(spec, *names: str) -> None:
        """Several layers that read the same input become one."""
        matrices = [weights[f"{name}.weight"] for name in names]
        biases = [weights.get(f"{name}.bias", 0 * weights[f"{name}.weight"][:, 0]) for name in names]
        spec.weight, spec.bias = np.concatenate(matrices), np.concatenate(biases)

    def norm(spec, name: str) -> None:
        spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(spec, name: str, *groups: str) -> None:
        for own, group in zip(spec.linear, groups, strict=True):
            linear(own, *(f"{name}.W_{letter}" for letter in group))

    halves = []
    for half, kind in (("encoder", TransformerEncoderSpec), ("decoder", TransformerDecoderSpec)):
        settings = network[half]
        if settings["name"] != "transformer" or settings["hidden_size"] != network["embedding_size"]:
            sys.exit("Only a whole Transformer whose embeddings have its hidden size can be converted.")
        spec = kind(settings["layers"], settings["heads"], pre_norm=settings["norm_first"])
        halves.append(spec)
        embeddings = spec.embeddings[0] if half == "encoder" else spec.embeddings
        embeddings.weight = weights[f"{half}.embedding.weight"]
        spec.scale_embeddings = network["scale_embeddings"]
        spec.position_encodings.encodings = sinusoids(settings["hidden_size"])
        if settings["norm_first"]:
            norm(spec.layer_norm, f"{half}.norm")
        for depth, layer in enumerate(spec.layer):
            name = f"{half}.layers.{depth}"
            attention(layer.self_attention, f"{name}.self_attention", "qkv", "o")
            norm(layer.self_attention.layer_norm, f"{name}.around_self.norm")
            linear(layer.ffn.linear_0, f"{name}.network.0")
            linear(layer.ffn.linear_1, f"{name}.network.2")
            norm(layer.ffn.layer_norm, f"{name}.around_network.norm")
            if half == "decoder":
                attention(layer.attention, f"{name}.attention", "q", "kv", "o")
                norm(layer.attention.layer_norm, f"{name}.around_attention.norm")
    linear(halves[1].projection, "output.project")

    whole = TransformerSpec(*halves)
    whole.config.add_source_eos, whole.config.layer_norm_epsilon = True, LAYER_NORM_EPSILON
    whole.register_source_vocabulary(vocabulary(len(weights["encoder.embedding.weight"])))
    whole.register_target_vocabulary(vocabulary(len(weights["decoder.embedding.weight"])))
    whole.validate()
    whole.optimize(quantization="float32")
    whole.save(converted)


def sinusoids(size: int) -> np.ndarray:
    angles = np.arange(POSITIONS)[:, None] * 10_000 ** (-np.arange(0, size, 2) / size)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(POSITIONS, -1)[:, :size].astype(np.float32)


def vocabulary(size: int) -> list[str]:
    return [*SPECIAL, *map(str, range(len(SPECIAL), size))]


def translate(
    converted: str,
    source: str,
    output: str,
    beam: str,
    batch_size: str,
    threads: str,
    device: str,
    penalty: str,
    precision: str,
    times: str,
) -> None:
    translator = ctranslate2.Translator(converted, device, compute_type=precision, intra_threads=int(threads))
    rows = [line.split() for line in Path(source).read_text(encoding="utf-8").splitlines()]
    started, started_cpu = time.perf_counter(), time.process_time()
    found = translator.translate_batch(
        rows, beam_size=int(beam), max_batch_size=int(batch_size), length_penalty=float(penalty)
    )
    spent = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - started_cpu}
    Path(times).write_text(json.dumps(spent), encoding="utf-8")
    lines = (" ".join(token for token in each.hypotheses[0] if token not in SPECIAL) for each in found)
    Path(output).write_text("".join(line + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    {"convert": convert, "translate": translate}[sys.argv[1]](*sys.argv[2:])
