"""The lists in runs/ agree with conf/, and a stored config is upgraded to all of today's settings."""

import re

import pytest
import yaml

from interruptions import STORED
from seq2lab.config.files import CONF, compose
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.relevant import relevant_settings, shorthand_of


def test_the_table_of_shorthands_is_that_of_conf():
    found = {}
    for path in [CONF / "config.yaml", *CONF.glob("model/*/*.yaml")]:
        own = yaml.safe_load(path.read_bytes())
        for key, value in flatten(own if "model" in own else {"model": {path.parent.name: own}}).items():
            if followed := re.fullmatch(r"\$\{(?:oc\.select:)?(model\.\w+)(,\w+)?\}", str(value)):
                found[key] = followed[1]
    assert len(found) > 15 and found == {key: shorthand_of(key) for key in found}


@pytest.mark.parametrize("path", sorted(STORED.rglob("config.yaml")), ids=lambda path: path.parent.name)
def test_a_stored_config_gains_every_setting_that_came_later(path):
    stored = relevant_settings(RunFolder(path.parent).read_config())
    assert relevant_settings(compose([f"task={stored['task.name']}", "data=files"])).keys() <= stored.keys()
