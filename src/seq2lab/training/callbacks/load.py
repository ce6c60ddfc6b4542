"""Keeping up speed while other programs use the cores."""

from typing import Any

from lightning import Callback

from seq2lab.threads import adapt_to_load


class AdaptToLoad(Callback):
    """Lets torch's threads sleep between operations while the machine is busy."""

    def on_train_batch_start(self, *_: Any) -> None:
        adapt_to_load()
