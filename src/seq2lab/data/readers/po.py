"""gettext's PO files, by way of Babel."""

import gettext
import re
from collections.abc import Iterator
from pathlib import Path

from seq2lab.data.compression import plain_name
from seq2lab.data.languages import base_language, is_language
from seq2lab.data.lines import join_lines, read_lines
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

# The messages under which the translators of GNOME and KDE put their own names.
_CREDITS = re.compile("translator[-_]credits|Your names|Your emails")
_UNCLOSED = re.compile(r'^[ \t]*(msg|")(?!.*"[ \t]*$)', re.M)
# Comments and header fields that are not needed, and whose everyday forms Babel may refuse.
_UNNEEDED = re.compile(
    r'^(#~?[|:].*|"(POT?-\w+-Date:|Language: [\w@.-]*(?=\\n)|Plural-Forms: nplurals=INTEGER).*\\n")$', re.M
)


def read_po(request: Request) -> Iterator[Row]:
    """A fuzzy translation is a tool's guess, and reads as blank. A plural message gives two rows."""
    from babel.messages import pofile

    text = join_lines(request.path, read_lines(request.path, request.encoding))
    if unclosed := _UNCLOSED.search(text):  # which Babel would read less its last letter
        raise _invalid(request, text.count("\n", 0, unclosed.start()) + 1)
    try:
        lines = _UNNEEDED.sub("", text).split("\n")
        catalog = pofile.read_po(lines, ignore_obsolete=True, abort_invalid=True)
        plural_form = gettext.c2py(catalog.plural_expr)
    except pofile.PoFileError as error:
        raise _invalid(request, error.lineno + 1) from None
    except (ValueError, IndexError):  # the header's rule for plurals
        raise _invalid(request, 1) from None
    names = _names(request, text)
    for message in catalog:
        if isinstance(message.id, str):
            pairs = [(message.id, message.string)]
        else:  # the forms for one and for ten, which are not the first two in every language
            forms = dict(enumerate(message.string or ()))
            pairs = [(text, forms.get(plural_form(n))) for text, n in zip(message.id, (1, 10), strict=False)]
        for source, target in pairs:
            if source and not _CREDITS.fullmatch(source):  # the header has no id
                yield message.lineno or 0, {names[0]: source, names[1]: "" if message.fuzzy else target}


def _names(request: Request, text: str) -> tuple[str, str]:
    """The languages of the ids and of the translations. gettext's ids are English by convention."""
    header = dict(re.findall(r'^"(Language|X-Source-Language): *([\w-]+)', text, re.M))
    source = header.get("X-Source-Language", "en")
    stem = Path(plain_name(request.path)).stem
    others = [code for code in request.languages if base_language(code) != base_language(source)]
    unstated = stem if is_language(stem) else others[0] if len(others) == 1 else "msgstr"
    target = header.get("Language", unstated)
    return "msgid" if source == target else source, target


def _invalid(request: Request, line: int) -> UserError:
    return UserError(f"{request.path}, line {line} is not valid PO. Correct it, or export it again.")
