"""Workers need no copy of this package, and users' own functions still pickle."""

import io
import pickle

from pyspark import cloudpickle

import spark_eval as se
from spark_eval.metrics.grammar import parse_constraint
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.tasks.task import task_named
from spark_eval.workers import knots, packing, rank_sums, reductions, scikit_fit, score_blocks, smote
from spark_eval.workers import threshold_search as search
from tests.statistics.built import metrics_of_predictions


class WithoutThePackage(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("spark_eval"), f"{module}.{name}"
        return super().find_class(module, name)


def test_the_score_ranges_and_every_tunable_metric_travel_whole():
    ship_worker_code()
    custom = se.Metric("mine", "higher", from_counts=lambda tp: tp).definition()
    definitions = [task_named("binary").metric(name) for name in metrics_of_predictions("binary")]
    workers = [
        packing.pack,
        packing.RowEncoding,
        score_blocks.BlockTasks,
        reductions.CellSums,
        reductions.RepeatedHashes,
        rank_sums.summarize_block,
        rank_sums.with_jackknife,
        knots.quantile_knots,
        search.best_in_block,
        search.count_between_thresholds,
        smote.sample_block,
        scikit_fit.FitTask,
    ]
    task = cloudpickle.dumps([custom, definitions, workers, parse_constraint("recall > 0.5")])
    assert WithoutThePackage(io.BytesIO(task)).load()[0].name == "mine"


def test_a_users_function_may_mention_the_package():
    ship_worker_code()
    assert pickle.loads(cloudpickle.dumps(lambda: (se.__version__, se.evaluate)))() == (
        se.__version__,
        se.evaluate,
    )
