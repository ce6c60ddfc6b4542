"""Names the markup that no reader knows, whose tags would otherwise be taken for text."""

import re
from collections.abc import Sequence

from seq2lab.data.formats import JSON_OBJECT
from seq2lab.data.lines import printable
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

# A tag that has its line to itself and others below, or a <doc> that is not a row's first cell.
_START = re.compile(
    r"(?:<\?xml[^<>]*>\s*)?(<[a-z!][^<>]*>(?=\s*\n[\s\S]*</)|<(?:doc|!doctype|html)\b[^<>]*>(?!.*\t))", re.I
)
_LCSTS = (
    r"""perl -0777 -ne 'print "$2\t$1\n" while /<summary>\s*(.*?)\s*<\/summary>\s*<short_text>\s*(.*?)\s*"""
    r"""<\/short_text>/gs' FILE > pairs.tsv"""
)


def refuse_markup(request: Request, head: Sequence[str]) -> None:
    text = "\n".join(head).lstrip()
    if JSON_OBJECT.fullmatch(first := text.partition("\n")[0].strip()) and "\t" not in first:
        raise UserError(f"{request.path} holds JSON. Give it a name that ends in .jsonl.")
    if not (found := _START.match(text)):
        return
    remedy = "Save its pairs as a table, such as JSON Lines."
    if "<short_text>" in text:
        remedy = f"Each <doc> is a pair, as in LCSTS. Make a table of them: {_LCSTS}"
    elif "html" in found[1].lower():
        remedy = "If a download gave this page, fetch the raw file."
    raise UserError(f"{request.path} is markup that begins with {printable(found[1][:40])}. {remedy}")
