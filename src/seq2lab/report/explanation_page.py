"""The page of `seq2lab explain`."""

from typing import Any

from seq2lab.report.page import build_page


def render(explanation: dict[str, Any]) -> str:
    """`explanation` is the record that `seq2lab.analysis.explanation` makes."""
    return build_page(
        "explain", "How a translation is chosen", explanation, ["words.js", "tree.js", "steps.js"]
    )
