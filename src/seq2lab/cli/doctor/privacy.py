"""Errors and warnings are the only text of a report that seq2lab has not chosen itself."""

import getpass
import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

WITHHELD = "(withheld)"
LONGEST = 300  # characters
# A quotation or a word with a path's, a URL's or an address's marks, or a run of characters as long as a key.
_PRIVATE = re.compile(r"""(['"])[^'"]*[/\\@][^'"]*\1|\S*[/\\@]\S*|(?=[\w-]*\d)[\w-]{24,}|\d+(\.\d+){3}""")


def public_line(text: str) -> str:
    """The first line, without paths, addresses, keys, the user's or host's name, or a variable's value."""
    line = text.strip().partition("\n")[0][: 10 * LONGEST]
    for private in sorted(_private_texts(), key=len, reverse=True):
        # The slash makes the rest of a path that begins with this text private too.
        line = re.sub(rf"(?<![^\W_]){re.escape(private)}(?![^\W_])", "/", line, flags=re.IGNORECASE)
    return "".join(filter(str.isprintable, _PRIVATE.sub(WITHHELD, line)))[:LONGEST]


def _private_texts() -> set[str]:
    texts = {value for value in os.environ.values() if len(value) >= 6}
    texts |= {sys.prefix, str(Path(__file__).parents[3])}  # a path with spaces is more than one word
    for find in (getpass.getuser, socket.gethostname, Path.home, Path.cwd):
        with suppress(OSError, KeyError, RuntimeError, ImportError):  # a container may have no user or home
            texts.add(str(find()))
    return texts - {""}
