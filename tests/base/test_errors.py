import pytest

from spark_eval.base.errors import SparkEvalError, SparkEvalWarning, listing, warn

LONG = "word " * 20_000


@pytest.mark.parametrize(
    "quoted", [repr(LONG), listing([LONG, "b"]), LONG, repr("it's " + LONG)], ids=range(4)
)
def test_a_long_value_is_cut_short_and_the_cause_and_the_fix_stay(quoted):
    message = str(SparkEvalError(f"Column 'y' holds {quoted}. Fix those rows."))
    assert message.startswith("Column 'y' holds ")
    assert (message.endswith(". Fix those rows."), len(message) < 5_100) == (True, True)


def test_no_message_holds_a_terminal_escape():
    assert str(SparkEvalError("a\x1b[2Jb\nc")) == "a\\x1b[2Jb\nc"
    with pytest.warns(SparkEvalWarning, match=r"a\\x1b\[2Jb"):
        warn("a\x1b[2Jb")
