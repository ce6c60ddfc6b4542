"""docs/settings.md is generated, and must say what conf/ and the commands say now."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts/settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run `make docs`."
