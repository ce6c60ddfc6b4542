"""How often a captioner's attention peaks on the object that a word names.

    python benchmarks/shapes.py RUN [valid|test]

RUN is trained on data=shapes. The words are the colours and shapes of the captions that it writes. A word
that names nothing in its place, because the caption is wrong, counts as a miss.
"""

import sys
from pathlib import Path

import numpy as np

from seq2lab import Translator
from seq2lab.data.datasets.shapes import COLOURS, SHAPES, scenes
from seq2lab.runs.folder import RunFolder


def main(run: str, split: str = "test") -> None:
    folder, translator = RunFolder(Path(run)), Translator.load(run)
    data, grid = folder.read_config()["data"], translator.model.source.grid
    paths = folder.text(split, "src").read_text(encoding="utf-8").splitlines()
    drawn = scenes(data["split_seed"], 1, data["held_out_size"])[split]
    words = touching = centred = 0
    for path, scene, [found] in zip(paths, drawn, translator.search(paths), strict=True):
        _, labels, weights, _ = translator.attention_map(path, found.tokens)
        firsts = [index for index, label in enumerate(labels) if label.startswith(" ")]
        for position, (word, token) in enumerate(zip(found.text.split(), firsts, strict=True)):
            if word not in (*COLOURS, *SHAPES):
                continue
            words += 1
            expected, named = scene.words[position] if position < len(scene.words) else (None, None)
            if word == expected:
                row, column = divmod(int(weights[token].argmax()), grid)
                centre, (low, high) = (np.array([column, row]) + 0.5) / grid, np.reshape(named.box, (2, 2))
                centred += all((low <= centre) & (centre <= high))
                touching += all((low - 0.5 / grid < centre) & (centre < high + 0.5 / grid))
    if not words:
        sys.exit("Its captions name no colour or shape. Train it for longer.")
    print(f"Of {words:,} colour and shape words, the cell with the most weight")
    print(f"  overlaps the object's square for {touching / words:.1%}")
    print(f"  has its centre in that square for {centred / words:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
