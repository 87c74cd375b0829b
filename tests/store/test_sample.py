"""A store of each format version opens whole, for ever. If this fails, mend the code, not the sample."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score, log_loss, roc_auc_score

import spark_eval as se
from spark_eval.store.run import published_schemas
from tests.store.sample import FACTS, FOLDS_RUN_ID, MODELS, RUN_ID, rows

DEV = rows().query("split == 'dev'")


@pytest.fixture(scope="module", params=["format_1", "format_2", "format_3"])
def sample(request):
    return Path(__file__).parent / request.param


@pytest.fixture(scope="module")
def run(spark, sample):
    return se.read_results(spark, sample, RUN_ID)


def test_the_evaluation_opens(run):
    result, north = run.evaluation, DEV[DEV["geo.zone"] == "north"]
    assert (result.settings.models, result.settings.baseline, result.settings.confidence) == (
        MODELS,
        "old",
        0.95,
    )
    for model in MODELS:
        flagged = DEV[model] >= run.tuning.thresholds[model]
        assert result.value("f1", model, "dev") == pytest.approx(f1_score(DEV["y"], flagged))
        auc, (lower, upper) = roc_auc_score(DEV["y"], DEV[model]), result.interval("roc_auc", model, "dev")
        assert lower < result.value("roc_auc", model, "dev") == pytest.approx(auc)
        assert auc < upper
        in_north = result.value("log_loss", model, "dev", where={"geo.zone": "north"})
        assert in_north == pytest.approx(log_loss(north["y"], north[model]))
    assert result.row("f1", "new", "dev", where={"geo.zone": None})["rows"] == 100
    paired = result.compare("log_loss", "slow", "new", "dev")
    assert paired.lower < log_loss(DEV["y"], DEV["slow"]) - log_loss(DEV["y"], DEV["new"]) < paired.upper


def test_the_decisions_open_and_can_be_made_again(run, sample):
    stored = run.selection.settings
    assert (run.selection.winner, stored.facts, stored.confident) == ("new", FACTS, True)
    assert se.read_decision(sample, RUN_ID) == run.selection.summary()
    keywords = {"dataset": stored.dataset, "subject_to": stored.subject_to, "facts": stored.facts}
    assert se.select(run.result, maximize=stored.objective, confident=True, **keywords).winner == "new"
    assert run.tuning.thresholds == run.evaluation.settings.thresholds
    assert (
        run.diagnosis.bottleneck
        == se.diagnose(run.evaluation, target=0.01, model="new").bottleneck
        == "train"
    )


def test_the_cross_validation_opens_and_every_table_matches_its_plain_copy(spark, run, sample):
    folds = se.read_results(spark, sample)
    assert (folds.run_id, folds.cross_validation.headline) == (FOLDS_RUN_ID, "mean")
    assert folds.cross_validation.pooled.value("error", "prior") == pytest.approx(rows()["y"].mean())
    assert folds.selection.winner == se.select(folds.result, minimize="error").winner == "logistic"

    frames = {**run.evaluation.frames, **run.selection.frames, **run.tuning.frames, **run.diagnosis.frames}
    frames["summary"] = folds.cross_validation.frames["summary"]
    for table in (folder.name for folder in sample.iterdir() if folder.name != "records"):
        plain = pd.read_parquet(sample / table)
        plain = plain[plain["run_id"] == (FOLDS_RUN_ID if table == "summary" else RUN_ID)]
        columns = [name for name in plain.columns if name not in ("run_id", "finished_at", "run_key")]
        expected = published_schemas()[table].from_columns(
            plain.reindex(columns=list(published_schemas()[table].kinds))
        )
        assert len(plain), table
        pd.testing.assert_frame_equal(frames[table][columns], expected[columns], check_exact=True)


def test_a_new_run_joins_the_old_ones(spark, run, sample, tmp_path):
    store = shutil.copytree(sample, tmp_path / "store")
    se.write_results(store, run.evaluation, run_id="today")
    counts = dict(map(tuple, se.read_history(spark, store).groupBy("run_id").count().collect()))
    assert counts == pd.read_parquet(store / "metrics")["run_id"].value_counts().to_dict()
    # 3 models, 2 datasets, overall and 3 slices, 5 metrics; 2 models, 2 folds, 1 metric.
    assert counts == {RUN_ID: 120, "today": 120, FOLDS_RUN_ID: 4}


def test_findings_open_and_a_run_from_before_them_has_none(spark):
    folder = Path(__file__).parent
    found, inside = se.read_results(spark, folder / "with_findings").findings, rows()["geo.zone"] == "東"
    (row,) = found.to_pandas().itertuples()
    assert (row.condition, row.rows, found.settings.metric) == ("`geo.zone` = '東'", 200, "mae")
    assert row.value == pytest.approx(1 + rows()["new"][inside].mean())
    assert se.read_results(spark, folder / "format_1", RUN_ID).findings is None
