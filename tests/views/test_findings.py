import pytest

from tests.views.examples import findings


@pytest.mark.parametrize(("against", "other"), [(None, "0.100"), ("old", "0.200")])
def test_the_terminal_shows_each_finding_beside_what_it_is_compared_with(capsys, against, other):
    findings("carrier = B", against=against).show()
    answer, _, head, row, *rest = capsys.readouterr().out.splitlines()
    assert (answer, head.split()[3]) == ("The answer.", against or "elsewhere")
    assert row.split() == [
        "1.",
        "carrier",
        "=",
        "B",
        "1,500",
        "0.310",
        other,
        "0.210",
        "[0.180,",
        "0.240]",
        "3.0%",
    ]
    assert "error of new on dev, 50,000 of 100,000 rows searched" in " ".join(rest)


def test_a_long_condition_is_never_cut_short(capsys):
    name = " and ".join(f"a_long_name_{n} >= 0.5" for n in range(5))
    findings(name, "x = \x1b[2J").show()
    text = capsys.readouterr().out
    assert name in " ".join(text.split())
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 140


def test_a_notebook_shows_the_table_and_the_plot_has_size_against_gap():
    found = findings("carrier = <B>", "price = $1 and cost = $2")
    assert "carrier = &lt;B&gt;" in found._repr_html_()
    (axes,) = found.plot().axes
    assert axes.lines[-1].get_xydata().tolist() == [[0.015, 0.21]] * 2
    assert [label.get_text() for label in axes.texts] == ["1, 2"]
    assert found.plot()._repr_png_().startswith(b"\x89PNG")
