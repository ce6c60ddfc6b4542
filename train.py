"""Train a model: `python train.py model/attention=concat`. The same as `seq2lab train`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The checkout's code and configs, even where another copy of seq2lab is installed.
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from seq2lab.cli.main import main

    main(["train", *sys.argv[1:]])
