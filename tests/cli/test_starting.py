"""Help, mistakes and the commands that run no model do not wait for torch."""

import json
import subprocess
import sys

from seq2lab.cli.main import COMMANDS

SCRIPT = """
import json, sys
from seq2lab.cli.main import main
for arguments, expected in json.load(sys.stdin):
    try:
        code = main(arguments)
    except SystemExit as stop:
        code = stop.code
    assert expected in code if isinstance(expected, str) else (code or 0) == expected, (arguments, code)
    assert "torch" not in sys.modules, arguments
"""
FILES = "train data=files data.source_lang=en data.target_lang=de"
CASES = {
    **{f"{command} --help": 0 for command in COMMANDS},
    "describe RUN": 0,
    "align --links links --gold links": 0,
    "translate RUN --beam 3 --unknown": 2,
    "translate absent": "no seq2lab model in absent",
    "translate hf:/absent": "no folder /absent",
    "translate RUN --input absent": "no file absent",
    "translate RUN --beam-size 0": "beam size cannot be 0",
    "translate RUN --search greedy --top-k 3": "no use for the top-k",
    "score RUN --input links --reference absent": "no file absent",
    "evaluate RUN --input links --reference links --encoding utf-9": "no text encoding",
    "diagnose RUN --input links --reference links --budget 0": "budget cannot be 0",
    "probe RUN --input absent": "no file absent",
    "align RUN --input links --reference links --gold absent": "no file absent",
    "explain absent --text a --html page.html": "no seq2lab model",
    "caption absent dog.jpg": "no seq2lab model",
    "average absent --output mean": "no seq2lab model",
    f"{FILES} data.train=absent": "There is no file",
    f"{FILES} data.train_source=links data.train_target=absent": "There is no file",
    f"{FILES} -m data.train=absent seed=1,2": "There is no file",
    "train data=mixture data.source_lang=en data.target_lang=de +data.corpora.a.train=absent": "no file",
    "train data=multi30k data.root=absent": "not a folder",
    "train init_from=absent": "no seq2lab model",
    "train resume=absent": "no run in absent",
    "train trainer.max_step=3": "trainer.max_steps",
    "train model/attention=dott": "dot",
    "train task.metrics=[blue]": "no metric 'blue'",
}


def test_these_answer_before_torch_is_imported(tiny_run, tmp_path):
    (tmp_path / "links").write_text("0-0\n", encoding="utf-8")
    named = {"RUN": str(tiny_run)}
    cases = json.dumps([([named.get(word, word) for word in line.split()], CASES[line]) for line in CASES])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], input=cases, cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr[-2000:]
