"""Workbooks, XLIFF, PO, TMX and test sets in markup, in the forms that their tools write."""

import datetime
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from reading import read_pairs
from seq2lab.data import compression
from seq2lab.data.corpora import Files
from seq2lab.data.lines import clean, read_parallel, read_segments
from seq2lab.data.readers import json_records
from seq2lab.errors import UserError
from seq2lab.runs.migrations import upgrade_config, with_earlier_rules

PAIRS = [("Where is the station?", "Où est la gare ?"), ("Tea and cake.", "Du thé et du gâteau.")]
BACKWARDS = [pair[::-1] for pair in PAIRS]


def pairs_of(path, languages="en fr", **options):
    return [(clean(s), clean(t)) for s, t, _ in read_pairs(path, *languages.split(), **options)]


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()  # whose first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


def test_a_sheet_is_read_like_any_table(workbook):
    rows = [(), (None, "My list"), (), (None, "No", "French", "English")]
    path = workbook(Words=rows + [(None, n, *pair) for n, pair in enumerate(BACKWARDS)], Notes=[("Hi",)])
    assert list(read_pairs(path, "en", "fr")) == [(*PAIRS[0], 5), (*PAIRS[1], 6)]
    assert pairs_of(path, columns=[3, 4]) == BACKWARDS
    assert pairs_of(workbook(Words=PAIRS)) == PAIRS


def test_a_stray_cell_far_below_changes_nothing(workbook):
    assert pairs_of(workbook(Words=[*PAIRS, *[()] * 5000, (None, None, " ")])) == PAIRS


def test_cells_that_are_not_text(workbook):
    values = {12: "12", 0: "0", 0.1 + 0.2: "0.3", 123456789012: "123456789012", "007": "007", True: "TRUE"}
    values |= {datetime.date(2024, 1, 5): "2024-01-05", "#N/A": ""}
    path = workbook(Words=[("en", "fr"), *((f"Text {text}.", value) for value, text in values.items())])
    assert [target for _, target in pairs_of(path)] == list(values.values())


def test_several_sheets(workbook):
    path = workbook(Words=[("en", "fr"), *PAIRS], About=[("Author", "Ann"), ("Licence", "Free")])
    assert pairs_of(path) == PAIRS
    path = workbook(train=[("en", "fr"), PAIRS[0]], test=[("en", "fr"), PAIRS[1]])
    with pytest.raises(UserError, match=r"several sheets: train, test.*book.xlsx.NAME"):
        pairs_of(path)
    assert pairs_of(path / "test") == PAIRS[1:]
    assert compression.on_disk(path / "test") == path
    with pytest.raises(UserError, match="no sheet 'dev'"):
        pairs_of(path / "dev")


def test_a_workbook_names_the_extra_that_it_needs(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(UserError, match=r"seq2lab\[workbooks\]"):
        pairs_of(workbook(Words=PAIRS))


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en-US" target-language="fr-FR"><body>
<trans-unit id="1"><source>A <g id="1">big</g> cat<x ctype="lb"/>sleeps</source>
  <target state="final">Un <bpt id="1">&lt;b></bpt>g<ept id="1">&lt;/b></ept>ros chat dort</target>
  <alt-trans><source>A dog</source><target>Un chien</target></alt-trans><note>Short</note></trans-unit>
<trans-unit id="2"><source>Open</source><alt-trans><target>Ouvert</target></alt-trans></trans-unit>
<trans-unit id="3"><source>Close</source><target state="needs-translation">Close</target></trans-unit>
<group translate="no"><trans-unit id="4"><source>ACME</source><target>ACME</target></trans-unit></group>
<trans-unit id="5"><source>Yes. No.</source>
  <seg-source><g><mrk mtype="seg" mid="1">Yes.</mrk> <mrk mtype="seg" mid="2">No.</mrk></g></seg-source>
  <target><mrk mtype="seg" mid="2">Non.</mrk> <mrk mtype="seg" mid="1">Oui.</mrk></target></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<x:xliff version="2.0" xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="fr">
<x:file id="f"><x:unit id="1"><x:originalData><x:data id="d">&lt;br/></x:data></x:originalData><x:segment>
  <x:source>A <x:pc id="1">big</x:pc> cat<x:ph id="2" dataRef="d"/>sleeps</x:source>
  <x:target>Un <x:sc id="1"/>g<x:ec startRef="1"/>ros chat<x:cp hex="000B"/>dort</x:target></x:segment>
</x:unit>
<x:unit id="2"><x:segment><x:source>Open</x:source></x:segment>
  <x:ignorable><x:source>--</x:source></x:ignorable>
  <x:segment state="initial"><x:source>Close</x:source><x:target>Close</x:target></x:segment></x:unit>
<x:unit id="4" translate="no"><x:segment><x:source>ACME</x:source></x:segment></x:unit>
<x:unit id="5"><x:segment state="initial"><x:source>Yes.</x:source><x:target>Oui.</x:target></x:segment>
  <x:segment><x:source>No.</x:source><x:target>Non.</x:target></x:segment></x:unit>
</x:file></x:xliff>"""


@pytest.mark.parametrize("name", ["job.xlf", "job.xml"])
@pytest.mark.parametrize("text", [XLIFF_1, XLIFF_2], ids=["1.2", "2.0"])
def test_xliff(write, name, text):
    path = write(name, text)
    expected = [("A big cat sleeps", "Un gros chat dort"), ("Open", ""), ("Close", "")]
    expected += [("Yes.", "Oui."), ("No.", "Non.")]
    assert pairs_of(path) == expected
    assert pairs_of(path, "fr en") == [pair[::-1] for pair in expected]
    with pytest.raises(UserError, match="does not have both en and de"):
        pairs_of(path, "en de")


def memory(english, encoding="UTF-8"):
    variants = f'<tuv xml:lang="en"><seg>{english}</seg></tuv><tuv xml:lang="fr"><seg>thé</seg></tuv>'
    return f'<?xml version="1.0" encoding="{encoding}"?>\n<tmx><body><tu>{variants}</tu></body></tmx>'


@pytest.mark.parametrize(
    ("marked", "text"),
    [
        ('one<ph type="lb"/>two', "one two"),
        ('one<ph type="x-tab"/>two', "one two"),
        ("one<ph>&lt;BR /&gt;</ph>two", "one two"),
        (r"one<ut>{\line }</ut>two", "one two"),
        ("one<ph>&#9;</ph>two", "one two"),
        ("one<ph>&lt;w:br/></ph>two", "one two"),
        ("one<ept>&lt;/p></ept><bpt>&lt;p></bpt>two", "one two"),
        ('one<ph type="softbreak"/>two', "one two"),
        ("one<ph>&lt;br0/></ph>two", "one two"),
        ('one<ph>&lt;x id="1" ctype="lb"/></ph>two', "one two"),
        ('one<ph>&lt;mq:ch val="&#9;"/></ph>two', "one two"),
        ("O<ph>&lt;w:lastRenderedPageBreak/></ph>pen", "Open"),
        ('one<ph x="1"/>Two', "one Two"),
        ('<ph x="1"/>O<ph x="2"/>pen', "Open"),
        ('<bpt>&lt;span style="line-height: 2"></bpt>O<ept>&lt;/span></ept>pen', "Open"),
        ("<bpt>&lt;cf style=line-through></bpt>O<ept/>pen", "Open"),
        ("one\x0btwo&#x0B;three&#1;four", "one two three four"),
        ("e&#x1E;mail trans&#31;lation", "e-mail translation"),
        ("&amp;#x0B; &#233;", "&#x0B; é"),
    ],
)
def test_codes_and_controls_in_a_memory(write, marked, text):
    assert pairs_of(write("a.tmx", memory(marked))) == [(text, "thé")]


def test_a_run_of_0_3_0_reads_its_memory_as_it_did(write):
    path = write("a.tmx", memory('one<ph type="lb"/>two<ph/>Three', "windows-1252"), "cp1252")
    stored = {"train": str(path), "source_lang": "en", "target_lang": "fr", "encoding": "utf-8"}
    data = upgrade_config({"data": {"name": "files", **stored}})["data"]
    assert with_earlier_rules({"data": data | stored}, ["data.encoding"], "0.3.0")["data"]["encoding"] is None
    del data["name"]
    assert [pair[:2] for pair in Files(**data).read()["train"]] == [("onetwoThree", "thé")]
    assert pairs_of(path) == [("one two Three", "thé")]


def test_an_embedded_document_may_be_large_but_an_unclosed_comment_is_refused(write):
    large = "A" * 3_000_000
    embedded = XLIFF_1.replace("<body>", f"<header><internal-file>{large}</internal-file></header><body>")
    assert pairs_of(write("a.xlf", embedded)) == pairs_of(write("b.xlf", XLIFF_1))
    with pytest.raises(UserError, match="line 2 is longer than the limit"):
        pairs_of(write("a.tmx", f"<tmx>\n<!--{large}"))


def test_a_control_at_the_edge_of_a_block(write):
    for padding in range(7):
        path = write("a.tmx", memory("x" * padding + "a&#x0B;" * 20_000))
        assert pairs_of(path)[0][0] == "x" * padding + " ".join("a" * 20_000)


@pytest.mark.parametrize(
    ("declared", "saved"),
    [
        ("utf-16", "utf-8"),
        ("utf-16", "utf-8-sig"),
        ("utf-8", "utf-16"),
        ("utf-16", "utf-16-be"),
        ("windows-1252", "cp1252"),
        ("gb18030", "gb18030"),
    ],
)
def test_xml_in_its_own_encoding(write, declared, saved):
    assert pairs_of(write("a.tmx", memory("a\x0bb", declared), saved)) == [("a b", "thé")]


@pytest.mark.parametrize(("declared", "saved"), [("ISO-8859-1", "utf-8"), ("utf-16", "utf-16")])
def test_a_named_encoding_overrules_a_declaration_but_not_a_bom(write, declared, saved):
    assert pairs_of(write("a.tmx", memory("tea", declared), saved), encoding="utf-8") == [("tea", "thé")]


PO = r"""# A catalogue.
#, fuzzy
msgid ""
msgstr ""
"POT-Creation-Date: 2024-01-05T10:00:00Z\n"
"PO-Revision-Date: YEAR-MO-DA HO:MI+ZONE\n"
"Language: fr_FR\n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=3; plural=(n==0 ? 0 : n==1 ? 1 : 2);\n"

#: main.c:3
msgctxt "menu"
msgid "Say \"tea\""
msgstr ""
"Dites\n"
"« thé »"

#, fuzzy, c-format
#| msgid "Open"
msgid "Close"
msgstr "Ouvrir"

msgid "Quit"
msgstr ""

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "aucun fichier"
msgstr[1] "%d fichier"
msgstr[2] "%d fichiers"

#, fuzzy
#~| msgid "Older"
#~ msgid "Old"
#~ msgstr "Vieux"

msgid "translator-credits"
msgstr "Anne Roy <anne@example.org>"

msgid "New"
msgstr "Nouveau"
"""


@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_po(write, end, encoding):
    path = write("messages.po", PO.replace("\n", end), encoding)
    expected = [('Say "tea"', "Dites « thé »"), ("Close", ""), ("Quit", "")]
    expected += [("%d file", "%d fichier"), ("%d files", "%d fichiers"), ("New", "Nouveau")]
    assert pairs_of(path) == expected
    assert pairs_of(path, "fr en") == [pair[::-1] for pair in expected]
    with pytest.raises(UserError, match="it has en, fr_FR"):
        pairs_of(path, "en de")


def test_po_without_a_header(write):
    text = 'msgid "Tea"\nmsgstr "Thé"\n'
    assert pairs_of(write("a.po", text, "cp1252"), encoding="cp1252") == [("Tea", "Thé")]
    with pytest.raises(UserError, match="it has en, de"):
        pairs_of(write("de.po", text))
    for broken in ("Tea\tThé\n", 'msgid "Milk"\nmsgstr "Du la'):
        with pytest.raises(UserError, match=r"line \d is not valid PO"):
            pairs_of(write("a.po", text + broken))


def segments(*texts):
    return "<p>" + "".join(f'<seg id="{n}">{text}</seg>\n' for n, text in enumerate(texts, 1)) + "</p>"


def wmt(*documents):
    return (
        '<?xml version="1.0"?>\n<dataset id="d">'
        + "".join(f"<doc>{d}</doc>" for d in documents)
        + "</dataset>"
    )


def text_of(tag, author, *texts):
    attributes = {"src": 'lang="en"', "ref": f'lang="fr" translator="{author}"'}
    return f"<{tag} {attributes.get(tag, f'lang=fr system={author}')}>{segments(*texts)}</{tag}>"


def test_wmt_xml(write):
    first = text_of("src", "", "You &amp; I", "No") + text_of("ref", "A", "Toi et moi", "Non")
    second = text_of("src", "", "Yes") + text_of("ref", "A", "Oui") + text_of("hyp", "mine", "Si")
    expected = [("You & I", "Toi et moi"), ("No", "Non"), ("Yes", "Oui")]
    path = write("test.en-fr.xml", wmt(first, second))
    write("test.fr-en.xml", wmt())
    assert pairs_of(path) == pairs_of((path, path)) == expected

    path = write("two.xml", wmt(first, second + text_of("ref", "B", "Ouais")))
    with pytest.raises(UserError, match=r"A\.fr, B\.fr.*data\.columns"):
        pairs_of(path)
    assert pairs_of(path, columns=["en", "A.fr"]) == expected
    with pytest.raises(UserError, match=r"ref fr A.*ref fr B.*two.xml.NAME"):
        list(read_parallel([path, path]))
    assert list(read_parallel([path, path / "A", path / "B"], None, 100, "hyp")) == [
        ("", "Toi et moi", ""),
        ("", "Non", ""),
        ("Si", "Oui", "Ouais"),
    ]


def test_sources_are_not_taken_for_their_own_references(write):
    path = write("test.xml", wmt(text_of("src", "", "Yes")))
    assert list(read_segments(path)) == ["Yes"]
    with pytest.raises(UserError, match="one 'ref' is needed"):
        list(read_parallel([path, path]))
    with pytest.raises(UserError, match="both sources and references"):
        pairs_of(path)


@pytest.mark.parametrize(
    ("name", "around"),
    [
        ("a.sgm", '<refset setid="x">\n<doc sysid="ref" docid="1">\n{}\n</doc>\n</refset>'),
        ("a.en", '<doc docid="1">\n{}\n</doc>'),
        ("a.txt", "\n<srcset>\n<DOC docid=1>{}</DOC>"),
        (
            "a.xml",
            '<?xml version="1.0"?>\n<mteval><srcset><doc><title>A talk</title>{}</doc></srcset></mteval>',
        ),
    ],
)
def test_only_the_segments_of_a_test_set_count(write, name, around):
    path = write(name, around.format(segments(" AT&T &amp; 1 < 2 ", "", "Two\n  lines &copy=1")))
    assert list(read_segments(path)) == ["AT&T & 1 < 2", "", "Two lines &copy=1"]


def test_documents_are_paired_by_their_ids(write):
    def sgml(tag, **documents):
        body = "".join(f'<doc docid="{name}">{segments(*texts)}</doc>' for name, texts in documents.items())
        return write(f"{tag}.sgm", f"<{tag}>{body}</{tag}>")

    source = sgml("srcset", a=["One", "Two"], b=["Three"])
    reference = sgml("refset", b=["Trois"], a=["Un", "Deux"])
    assert list(read_parallel([source, reference])) == [("One", "Un"), ("Two", "Deux"), ("Three", "Trois")]
    assert list(read_parallel([reference, source])) == [("Trois", "Three"), ("Un", "One"), ("Deux", "Two")]
    with pytest.raises(UserError, match="not aligned"):
        list(read_parallel([source, sgml("refset", a=["Un", "Deux"])]))


def test_what_is_no_list_of_sentences(write):
    assert list(read_segments(write("a.txt", "<b>Hi</b>\n<seg>x</seg>"))) == ["<b>Hi</b>", "<seg>x</seg>"]
    for name, text, cause in [
        ("a.xml", memory("tea"), "translation memory"),
        ("a.po", PO, "is a table"),
        ("a.sgm", "<refset><seg>One</seg><seg>Tw", "not closed"),
    ]:
        with pytest.raises(UserError, match=cause):
            list(read_segments(write(name, text)))


@pytest.mark.parametrize("kind", [pyarrow.binary(), pyarrow.large_binary(), pyarrow.large_string()])
def test_text_in_parquet_may_be_bytes(tmp_path, kind):
    rows = [{"translation": {"en": s, "fr": t}, "audio": b"\xff"} for s, t in PAIRS]
    schema = pyarrow.schema({"translation": pyarrow.struct({"en": kind, "fr": kind}), "audio": "binary"})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), tmp_path / "a.parquet")
    assert pairs_of(tmp_path / "a.parquet") == PAIRS


def test_one_json_object_has_a_limit_and_a_list_has_none(write, monkeypatch):
    for module in (compression, json_records):
        monkeypatch.setattr(module, "MAX_WHOLE_BYTES", 1 << 20)
    records = "[" + ",".join(['{"en": "%s", "fr": "Oui."}' % ("Yes " * 250)] * 2000) + "]"
    assert len(pairs_of(write("a.json", records))) == 2000
    with pytest.raises(UserError, match=r"limit of 1 MB.*JSON Lines"):
        pairs_of(write("a.json", '{"data": ' + records + "}"))
