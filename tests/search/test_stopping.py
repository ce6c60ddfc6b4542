from itertools import count

import pytest

from seq2lab import Translator
from seq2lab.search.stopping import Stopped, stop_when


@pytest.mark.parametrize("options", [{}, {"search": "sample"}, {"search": "exact", "beam_size": 1}])
def test_a_search_ends_at_the_step_after_it_is_no_longer_wanted(tiny_run, options):
    translator, asked = Translator.load(tiny_run, "cpu"), count()
    # Exact search is stopped after the beam from which it starts, which takes 9 steps.
    last = 12 if options.get("search") == "exact" else 3
    with stop_when(lambda: next(asked) >= last), pytest.raises(Stopped):
        translator.translate(["Where is the cat?"], min_length=8, max_length=8, **options)
    assert next(asked) == last + 1
    assert translator.translate(["Where is the cat?"], min_length=1)[0]
