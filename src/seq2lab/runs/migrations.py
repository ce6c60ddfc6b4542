"""Reading what earlier releases stored as today's code expects it."""

from typing import Any

# Rules that became settings after 0.3.0. A config that lacks one was trained under the value given here.
EARLIER_RULES: dict[str, Any] = {
    "trainer.micro_batch_tokens": None,
    "search.split_sentences": True,
    "validation.whole_lines": True,
}


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """A stored config with every setting of today, each at the value under which the run was trained."""
    for key, value in EARLIER_RULES.items():
        section, name = key.split(".")
        if isinstance(config.get(section), dict) and name not in config[section]:
            config = config | {section: config[section] | {name: value}}
    return config
