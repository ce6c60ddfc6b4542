import pytest

from seq2lab.data.languages import base_language, is_unsegmented, language_name, length, script_share


@pytest.mark.parametrize(
    ("base", "codes"),
    [
        ("zh", ["zh-CN", "cmn", "zho", "Chinese", "ZH_hans", "zh-Latn"]),
        ("fr", ["fra", "fre", " FR ", "French (Canada)"]),
        ("no", ["no", "nor"]),
        ("ga", ["ga", "Irish"]),
        ("src", ["SRC"]),
        ("in", ["in"]),
        ("gloss", ["Gloss"]),
    ],
)
def test_base_language(base, codes):
    assert [base_language(code) for code in codes] == [base] * len(codes)


def test_language_name():
    assert [language_name(code) for code in ("deu", "zh-TW", "src")] == ["German", "Chinese", "src"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 0),
        ("a small thé", 3),
        ("我用Python写。", 5),
        ("コーヒーを", 5),
        ("나는 학생이다", 2),
        ("กินข้าว", 5),
    ],
)
def test_length(text, expected):
    assert length(text) == expected


def test_is_unsegmented():
    assert is_unsegmented(["我们明天去北京。", "他喜欢 Python 和音乐。"])
    assert is_unsegmented(["谢谢。", "再见！"])
    assert not is_unsegmented(["我们 明天 去 北京 。", "他 喜欢 音乐 。"])
    assert not is_unsegmented(["The sign on the door of the shop said 欢迎光临本店 in red."])
    assert not is_unsegmented([])


@pytest.mark.parametrize(
    ("text", "code", "share"),
    [
        ("用 Python", "zh", 1),
        ("我们都用 Python", "en", 0),
        ("ni hao", "zh", 0),
        ("ni hao", "zh-Latn", 1),
        ("ありがとう", "ja", 1),
        ("hvala", "sr", 1),
        ("хвала", "sr", 1),
        ("спасибо", "en", 0),
        ("namaste", "hi", 0),
        ("你好", "src", None),
        ("1 2 3", "en", None),
    ],
)
def test_script_share(text, code, share):
    assert script_share([text], code) == share
