"""A run that is stopped before its first step."""

import pytest
from lightning import Callback

from interruptions import resume, train
from tiny import result


class StopsAtOnce(Callback):
    def __init__(self, hook):
        setattr(self, hook, lambda trainer, module: setattr(trainer, "should_stop", True))


@pytest.mark.parametrize("hook", ["on_fit_start", "on_train_start"])
def test_it_says_why_and_can_be_resumed_without_the_cause(hook, tmp_path):
    stop = [f"+callbacks.stop._target_={__name__}.StopsAtOnce", f"+callbacks.stop.hook={hook}"]
    with pytest.raises(SystemExit, match="stopped before its first step"):
        train(tmp_path / "run", *stop)
    assert result(resume(tmp_path / "run", "callbacks=null"))["steps"] == 4
