"""WMT's XML, which holds the sources and the references of a test set in one file."""

from collections.abc import Iterator

from seq2lab.data.lines import join_lines, read_lines
from seq2lab.data.readers.markup import refuse_markup
from seq2lab.data.readers.request import Request, Row
from seq2lab.data.readers.xml_units import own_encoding
from seq2lab.data.segments import SegmentKey, find_segments
from seq2lab.errors import UserError


def read_wmt(request: Request) -> Iterator[Row]:
    """Where there are several references, each is named for its translator, as in "A.fr"."""
    path = request.path
    text = join_lines(path, read_lines(path, own_encoding(request)))
    if "<seg" not in text.lower():
        refuse_markup(request, text[:10_000].splitlines())
    segments = [segment for segment in find_segments(path, text) if segment.version.role in ("src", "ref")]
    versions = {segment.version for segment in segments}
    if len({version.role for version in versions}) < 2 or not all(version.language for version in versions):
        raise UserError(
            f"{path} is not TMX, XLIFF or WMT's XML with both sources and references. If it is one side of "
            "a test set, name both files: data.test_source and data.test_target, or --source-file and "
            "--target-file."
        )
    languages = [version.language for version in versions]
    rows: dict[SegmentKey, Row] = {}
    for segment in segments:
        role, language, author = segment.version
        name = f"{author or role}.{language}" if languages.count(language) > 1 else language
        _, cells = rows.setdefault(segment.key, (segment.line, {}))
        if name in cells:
            raise UserError(
                f"{path}, line {segment.line}: two <seg>s of one text have the same id. Correct it."
            )
        cells[name] = segment.text
    return iter(rows.values())
