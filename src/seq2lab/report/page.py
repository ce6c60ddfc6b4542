"""One self-contained HTML file, from a record and the files in `assets`.

The record travels as JSON, and the scripts put its strings into text nodes only, so a user's text never
becomes markup. The Content-Security-Policy lets nothing run but those scripts, and lets nothing be fetched,
except by a live page from its own server.
"""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from seq2lab.data.kinds import TASKS
from seq2lab.report.sources import for_a_page

PICTURES, PICTURE_SIZE = 1000, 144  # that a page of findings shows, and their longer side

# Each page's title, and the assets that it needs besides page.* and NAME.html, NAME.css and NAME.js.
PAGES = {
    "comparison": ("Which variant is better?", ["sentences.css", "sentences.js"]),
    "diagnosis": ("Is it the search or the model?", ["sentences.css", "sentences.js"]),
    "explain": ("How $an_output is chosen", ["picture.js", "heads.js", "words.js", "tree.js", "steps.js"]),
    "probe": ("Does the attention explain the outputs?", ["sentences.css", "sentences.js", "diagnosis.css"]),
}


def build_page(name: str, record: Mapping[str, Any], live: bool = False) -> str:
    """A `live` page has a form, and asks its server to explain what the reader enters."""
    (title, further), noun = PAGES[name], record["output_noun"]
    own = [name, "live"] if live else [name]
    assets = ["page.css", "page.js", *further, *(f"{each}.{kind}" for each in own for kind in ("css", "js"))]
    style = "".join(_asset(each) for each in assets if each.endswith(".css"))
    script = "".join(_asset(each) for each in assets if each.endswith(".js"))
    return Template(_asset("page.html")).substitute(
        title=Template(title).substitute(an_output=f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"),
        style=style,
        style_hash=_hash(style),
        connect="'self'" if live else "'none'",
        body="".join(_asset(f"{each}.html") for each in reversed(own)),
        # "</script>" or "<!--" in a sentence would break the element that holds the record.
        record=json.dumps(record, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=_hash(script),
    )


def findings_page(name: str, record: Mapping[str, Any]) -> str:
    """A page whose "sentences" each have a "source", which it shows as an excerpt or a thumbnail."""
    task, rows = TASKS[record["source_kind"]], enumerate(record["sentences"])
    shown = [row | for_a_page(row["source"], task, PICTURE_SIZE if n < PICTURES else None) for n, row in rows]
    return build_page(name, {**record, "sentences": shown})


def _asset(name: str) -> str:
    return (files("seq2lab.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
