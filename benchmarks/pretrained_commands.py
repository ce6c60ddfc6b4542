"""Translates English to German with t5-small and a beam of 4, by one of three toolkits, and times that alone.

usage:
  pretrained_commands.py SIDE SOURCE OUTPUT THREADS DEVICE CTRANSLATE2_PACKAGES
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from seq2lab.inference.pretrained import find_pretrained

NAME, PREFIX = "hf:google-t5/t5-small", "translate English to German: "
BEAM, LONGEST = 4, 300  # the model's own settings for this task
BATCH = 32  # sentences, for the others; seq2lab has its default
Translate = Callable[[list[str]], list[str]]


def seq2lab(device: str, **_: object) -> Translate:
    from seq2lab import Translator

    return Translator.load(NAME, device, source_lang="en", target_lang="de").translate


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


def ctranslate2(device: str, threads: int, packages: str, scratch: Path) -> Translate:
    """Its converter needs torch and transformers, so this Python borrows it from its venv."""
    sys.path.append(packages)
    import ctranslate2
    import transformers

    folder = find_pretrained(NAME)[1]
    converted = ctranslate2.converters.TransformersConverter(str(folder)).convert(str(scratch), force=True)
    translator = ctranslate2.Translator(converted, device, compute_type="float32", intra_threads=threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def translate(lines: list[str]) -> list[str]:
        rows = map(tokenizer.convert_ids_to_tokens, tokenizer([PREFIX + line for line in lines]).input_ids)
        found = translator.translate_batch(
            list(rows), beam_size=BEAM, max_batch_size=BATCH, max_decoding_length=LONGEST
        )
        ids = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return translate


def main(side: str, source: str, output: str, threads: str, device: str, packages: str) -> None:
    load = {"seq2lab": seq2lab, "generate()": generate, "CTranslate2": ctranslate2}[side]
    translate = load(device, threads=int(threads), packages=packages, scratch=Path(output).with_name("model"))
    lines = json.loads(Path(source).read_bytes())
    started, started_cpu = time.perf_counter(), time.process_time()
    texts = translate(lines)
    times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - started_cpu}
    Path(output).write_text(json.dumps({"texts": texts, **times}), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
