"""What a run and its comparison say of it."""

from interruptions import train
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.metrics.caveats import BEYOND_LIMIT
from tiny import result


def test_one_step_is_singular_and_a_methods_text_gives_no_advice(tmp_path, capsys):
    run = train(tmp_path / "run", "trainer.max_steps=1", "search.max_length=1")
    main(["describe", str(run)])
    methods, printed = compare([run])["methods"], "".join(capsys.readouterr())
    assert "for 1 step (" in printed and "  1 step, " in printed and "took 1 step " in methods
    assert "search.max_length sets" in printed
    assert "the length limit" in methods and "search.max_length" not in methods


def test_references_are_held_against_the_limit_that_the_test_had(tmp_path):
    """Each of the line's three sentences may have two tokens, and its reference has four."""
    (tmp_path / "test.tsv").write_text("One two. Three four. Five six.\tUn deux trois quatre\n", "utf-8")
    settings = [f"data.test={tmp_path / 'test.tsv'}", "search.max_length=2", "trainer.max_steps=1"]
    runs = [train(tmp_path / each, *settings, f"validation.whole_lines={each}") for each in ("false", "true")]
    assert [result(run)["test"][BEYOND_LIMIT] for run in runs] == [0, 1]
