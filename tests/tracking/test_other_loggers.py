import pytest

from interruptions import train


@pytest.mark.parametrize("logger", ["tensorboard", "csv"])
@pytest.mark.parametrize("setting", ["tags=[a]", "mode=offline"])
def test_a_setting_of_wandb_is_refused_for_another_logger(logger, setting, tmp_path):
    with pytest.raises(SystemExit, match=f"logger.{setting[:4]} is for logger=wandb"):
        train(tmp_path / "run", f"logger={logger}", f"+logger.{setting}")
