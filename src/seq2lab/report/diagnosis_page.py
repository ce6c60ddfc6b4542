"""The page of `seq2lab diagnose`."""

from collections.abc import Mapping
from typing import Any

from seq2lab.data.languages import language_name
from seq2lab.report.page import build_page


def render(diagnosis: Mapping[str, Any]) -> str:
    """`diagnosis` is the record that `seq2lab diagnose --json` prints."""
    languages = " to ".join(language_name(diagnosis[side]) for side in ("source_lang", "target_lang"))
    record = {**diagnosis, "languages": languages}
    return build_page(
        "diagnosis", "Is it the search or the model?", record, ["sentences.js"], ["sentences.css"]
    )
