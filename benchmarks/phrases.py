"""Term use, BLEU and time of a plain beam, and of one that is made to write each line's terms.

usage:
  python benchmarks/phrases.py hf:google-t5/t5-small SOURCE REFERENCE TERMS --languages en de

TERMS is a file for `translate --require`.
"""

import argparse
import time
from pathlib import Path

import sacrebleu

from seq2lab import Translator
from seq2lab.data.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("files", nargs=3, type=Path)
    parser.add_argument("--languages", nargs=2, default=[None, None], help="for a pretrained model")
    parser.add_argument("--beam-size", type=int, help="default: the model's own")
    args = parser.parse_args()
    sources, references, terms = (list(read_lines(path)) for path in args.files)
    translator = Translator.load(args.run, source_lang=args.languages[0], target_lang=args.languages[1])
    translator.translate(sources[:1], beam_size=args.beam_size)  # the first search prepares the fast paths

    print("search    terms used   BLEU  seconds  CPU seconds")
    for name, require in (("plain", None), ("required", terms)):
        started, started_cpu = time.perf_counter(), time.process_time()
        outputs = translator.translate(sources, require=require, beam_size=args.beam_size)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - started_cpu
        pairs = zip(terms, outputs, strict=True)
        used = [term in output for line, output in pairs for term in line.split("\t") if term]
        bleu = sacrebleu.corpus_bleu(outputs, [references]).score
        print(f"{name:9} {sum(used):4}/{len(used):<5} {bleu:6.2f} {seconds:8.1f} {cpu_seconds:12.1f}")


if __name__ == "__main__":
    main()
