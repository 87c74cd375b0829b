"""An input that is not the same each time a job reads it."""

import pytest

from spark_eval.spark.progress import logger
from tests.platforms.faults import work
from tests.platforms.faults.work import NEW, NEW_PARTS, ROWS
from tests.store.made import snapshot

RANKING = ["f1", "roc_auc"]


@pytest.fixture
def replaced_at(tmp_path):
    """Gives a table whose files someone replaces when a job reaches a stage."""
    folder, filters = tmp_path / "table", []

    def write(rows):
        # Files of unchanged size, so that Spark's listing still fits them.
        folder.mkdir(exist_ok=True)
        plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
        rows.to_parquet(folder / "rows.parquet", index=False, **plain)

    def call(stage, rows):
        def replace(record):
            if record.getMessage().startswith(stage):
                write(rows)
            return True

        write(ROWS)
        filters.append(replace)
        logger.addFilter(replace)
        return folder

    yield call
    for added in filters:
        logger.removeFilter(added)


def with_one_changed(column, value):
    return ROWS.assign(**{column: ROWS[column].mask(ROWS["id"] == 1, value)})


@pytest.mark.parametrize(("column", "value"), [("strong", 0.9999), ("label", 1)])
def test_evaluate_notices_one_value_that_changed(job, replaced_at, store, column, value):
    table = replaced_at("Sorting scores", with_one_changed(column, value))
    before = snapshot(store / "metrics")
    assert "different rows" in job(work.evaluation(table, store, "nightly", NEW, RANKING), status=2)
    assert snapshot(store / "metrics") == before
    assert work.decided_f1(store, "nightly") == work.f1_at(work.OLD)


def test_split_notices_one_key_that_changed(job, replaced_at, tmp_path):
    table = replaced_at("Writing", with_one_changed("id", -1))
    assert "different rows" in job(work.split(table, tmp_path / "parts", NEW_PARTS), status=2)
    assert work.split_sizes(tmp_path / "parts") is None


def test_cross_validate_notices_one_label_that_changed(job, replaced_at, tmp_path):
    table = replaced_at("Evaluating", with_one_changed("label", 1))
    argv = ["cross-validate", table, "--task", "binary", "--features", "weak", "--key", "id", "--folds", 2]
    argv += ["--set", "cross_validate.estimators.bayes=sklearn.naive_bayes.GaussianNB"]
    assert "different rows" in job([*argv, "--output", tmp_path / "store"], status=2)
    assert not (tmp_path / "store").exists()
