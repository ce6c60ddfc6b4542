"""The lists in runs/ agree with conf/, and a stored config is upgraded to all of today's settings."""

import re

import pytest

from interruptions import STORED
from seq2lab.config.files import CONF, compose
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.relevant import SHORTHANDS, relevant_settings


def test_the_table_of_shorthands_is_that_of_conf():
    texts = [path.read_text(encoding="utf-8") for path in CONF.rglob("*.yaml")]
    assert set(re.findall(r"\$\{(?:oc\.select:)?model\.(\w+)[,}]", "".join(texts))) == set(SHORTHANDS)


@pytest.mark.parametrize("path", sorted(STORED.rglob("config.yaml")), ids=lambda path: path.parent.name)
def test_a_stored_config_gains_every_setting_that_came_later(path):
    stored = relevant_settings(RunFolder(path.parent).read_config())
    assert relevant_settings(compose([f"task={stored['task.name']}", "data=files"])).keys() <= stored.keys()
