"""The manual's links lead somewhere, the pages that the code mentions exist, and released names stay."""

import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.*"))]


def prose(page):
    """A page's Markdown without its blocks of code."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_has_its_file_and_its_heading(page):
    broken = []
    for link in re.findall(r'(?:\]\(|<img src=")(?!https?:)([^)"]+)', re.sub(r"`.*?`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_page_that_the_code_mentions_exists():
    patterns = ["src/**/*.py", "conf/**/*.yaml", "sweeps/**/*.yaml", "benchmarks/*.py"]
    mentions = [
        (path.relative_to(ROOT).as_posix(), page)
        for pattern in patterns
        for path in ROOT.glob(pattern)
        for page in re.findall(r"docs/\S+\.md", path.read_text(encoding="utf-8"))
    ]
    assert mentions
    assert [(path, page) for path, page in mentions if not (ROOT / page).is_file()] == []


def test_every_name_that_a_released_manual_has_shown_can_be_imported():
    names = """Attention Decoder Encoded Encoder Metric OutputLayer PAD PictureEncoder RecurrentDecoder Run
        Translator.load UserError check compare register train analysis.diagnosis.diagnose averaging.average
        averaging.find_snapshots metrics.strings.ErrorRate models.attention.Attention
        models.attention.ConcatAttention models.decoders.Step settings.Positive"""
    assert all(resolve_name(f"seq2lab.{name}") is not None for name in names.split())
