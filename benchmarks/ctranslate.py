"""CTranslate2 in a venv of its own, with the weights of a seq2lab Transformer.

It reads and writes token ids, so it does not pay for SentencePiece.
"""

import json
from pathlib import Path
from typing import Any

from measure import Usage, run
from venvs import PIP, install
from workload import HOME, emptied, read_lines, write_lines

from seq2lab.data.tokenizer import SPECIAL_IDS, SentencePieceTokenizer

RELEASE = "4.9.5"
COMMANDS = Path(__file__).with_name("ctranslate2_commands.py")


class CTranslate2:
    name = "CTranslate2"
    precisions = "float32", "int8"  # it has no bfloat16 on a CPU

    def __init__(self, device: str) -> None:
        self.device = device
        packages = [*PIP, f"ctranslate2=={RELEASE}", "safetensors"]
        programs = install("ctranslate2", packages, ["-c", "import ctranslate2"])
        self.command = [programs / "python", COMMANDS]
        [self.packages] = programs.parent.glob("lib/*/site-packages")

    def versions(self) -> dict[str, str]:
        return {self.name: RELEASE}

    def convert(self, model: Path) -> None:
        run([*self.command, "convert", model, emptied(HOME / "converted")], HOME / "convert.log", 1, {})

    def translate(
        self,
        model: Path,
        lines: list[str],
        beam: int,
        batch_size: int,
        threads: int,
        precision: str = "float32",
    ) -> tuple[list[str], Usage]:
        """`model` is the folder that was converted last."""
        folder = emptied(HOME / "scratch")
        source, target = (
            SentencePieceTokenizer((model / f"{side}.spm").read_bytes()) for side in ("source", "target")
        )
        rows = source.encode([source.normalise(line) for line in lines])
        write_lines(
            folder / "source",
            [" ".join(str(token) if token >= SPECIAL_IDS else "<unk>" for token in row) for row in rows],
        )
        penalty = json.loads((model / "spec.json").read_bytes())["search"]["length_penalty"]
        command = [*self.command, "translate", HOME / "converted", folder / "source", folder / "output"]
        command += [beam, batch_size, threads, self.device, penalty, precision, folder / "times"]
        usage = run(command, folder / "translate.log", threads, {})
        return target.decode([list(map(int, line.split())) for line in read_lines(folder / "output")]), usage

    def timed(self, *arguments: Any) -> dict[str, Any]:
        """What `translate` gives for these, in the form of timed_search.py."""
        texts, _ = self.translate(*arguments)
        return {"texts": texts, **json.loads((HOME / "scratch" / "times").read_bytes())}
