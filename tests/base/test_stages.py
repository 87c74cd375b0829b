"""Every view and check takes a dataset's name for the same stage."""

import pytest

from spark_eval.base.stages import dataset_order
from tests.decisions.built import evaluation, value


def test_datasets_are_ordered_by_stage_under_any_of_their_names():
    names = ["Training", "dev", "val", "Holdout", "prod", "fold 2", "fold 10"]
    assert sorted(set(names), key=dataset_order) == names


@pytest.mark.parametrize(
    ("other", "shown"), [("val", "val"), ("Development", "Development"), ("live", "live"), ("july", "train")]
)
def test_the_terminal_and_the_report_show_the_same_dataset(other, shown, capsys):
    values = [value("m", "f1", 0.5, name, where) for name in ("train", other) for where in (None, {"g": "a"})]
    result = evaluation(values, dataset_column="part")
    result.show()
    assert f"f1 by slice on {shown}" in capsys.readouterr().out
    assert f"All metrics on {shown}" in result._repr_html_()
