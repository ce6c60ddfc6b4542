"""Translates a JSON list of lines with one of three toolkits, and times that without the start-up.

The model is t5-small, from English to German with a beam of 4. seq2lab may be given another."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from seq2lab.inference.pretrained import find_pretrained

NAME, PREFIX = "hf:google-t5/t5-small", "translate English to German: "
BEAM, LONGEST = 4, 300  # the model's own settings for this task
BATCH = 32  # sentences, for the others; seq2lab has its default
Translate = Callable[[list[str]], list[str]]


def seq2lab(device: str, precision: str, model: str | None, options: dict | None, **_: object) -> Translate:
    from seq2lab import Translator

    languages = {} if model else {"source_lang": "en", "target_lang": "de"}
    translator = Translator.load(model or NAME, device, precision=precision, **languages)
    if translator.precision != precision:
        sys.exit(f"This machine cannot run {precision}. Leave it out of --precisions.")
    return partial(translator.translate, **options or {})


def generate(device: str, **_: object) -> Translate:
    """In batches that are sorted by length, as a careful user would make them."""
    import transformers

    folder = find_pretrained(NAME)[1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).to(device)

    def translate(lines: list[str]) -> list[str]:
        rows = tokenizer([PREFIX + line for line in lines]).input_ids
        order, texts = sorted(range(len(rows)), key=lambda index: -len(rows[index])), {}
        for first in range(0, len(order), BATCH):
            indices = order[first : first + BATCH]
            batch = tokenizer.pad({"input_ids": [rows[index] for index in indices]}, return_tensors="pt")
            found = model.generate(
                **batch.to(device), num_beams=BEAM, max_length=LONGEST, early_stopping=True
            )
            texts.update(zip(indices, tokenizer.batch_decode(found, skip_special_tokens=True), strict=True))
        return [texts[index] for index in range(len(lines))]

    return translate


def ctranslate2(
    device: str, precision: str, threads: int, packages: str, converted: Path, **_: object
) -> Translate:
    """Its converter needs torch and transformers, so this Python borrows it from its venv."""
    sys.path.append(packages)
    import ctranslate2
    import transformers

    folder = find_pretrained(NAME)[1]
    if not (converted / "config.json").exists():
        ctranslate2.converters.TransformersConverter(str(folder)).convert(str(converted), force=True)
    translator = ctranslate2.Translator(str(converted), device, compute_type=precision, intra_threads=threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def translate(lines: list[str]) -> list[str]:
        rows = map(tokenizer.convert_ids_to_tokens, tokenizer([PREFIX + line for line in lines]).input_ids)
        found = translator.translate_batch(
            list(rows), beam_size=BEAM, max_batch_size=BATCH, max_decoding_length=LONGEST
        )
        ids = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return translate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sides = {"seq2lab": seq2lab, "generate()": generate, "CTranslate2": ctranslate2}
    add = parser.add_argument
    add("side", choices=sides)
    add("source", type=Path)
    add("output", type=Path)
    add("--device", required=True)
    add("--precision", required=True)
    add("--threads", type=int, required=True)
    add("--packages", help="CTranslate2's site-packages")
    add("--converted", type=Path, help="where CTranslate2 keeps t5-small")
    add("--model", help="seq2lab's, in place of t5-small")
    add("--options", type=json.loads, help="of the search with --model")
    args = parser.parse_args()
    translate, lines = sides[args.side](**vars(args)), json.loads(args.source.read_bytes())
    started, started_cpu = time.perf_counter(), time.process_time()
    texts = translate(lines)
    times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - started_cpu}
    args.output.write_text(json.dumps({"texts": texts, **times}), encoding="utf-8")


if __name__ == "__main__":
    main()
