import pytest

from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.filters import Filters


def drop_reason(source, target, **limits):
    return Filters(Phrasebook(**limits)).reason(source, target)


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("", "Oui.", "blank"),
        ("Cheers!", "À la tienne et à la santé de tous !", None),
        ("Congratulations!", "我向你表示衷心的祝贺！", None),
        ("a " * 100, "b " * 100, None),
        ("a " * 101, "b " * 100, "too long"),
        ("a " * 60, "猫" * 101, "too long"),
        ("x" * 5000, "y", "too long"),
        ("Yes.", "mot " * 20, "length ratio"),
    ],
)
def test_defaults_treat_both_sides_alike(source, target, reason):
    assert drop_reason(source, target) == drop_reason(target, source) == reason


def test_limits_can_be_set():
    assert drop_reason("a b c", "d", max_length=2) == "too long"
    assert drop_reason("Donaudampfschifffahrtsgesellschaft", "company", max_length=2) is None
    assert drop_reason("a b c d", "e", max_ratio=2) == "length ratio"
