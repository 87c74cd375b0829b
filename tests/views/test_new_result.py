"""A kind of result that the package has never seen is stored, read back, printed and reported on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import pytest
from pyspark.sql import SparkSession

import spark_eval as se
from spark_eval.evaluation.views.view import AttachedResult
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views.blocks import Paragraph, Table, name_column, number_column
from tests.store.made import result


@dataclass(frozen=True)
class PriceSettings:
    currency: str


@pytest.fixture
def prices(monkeypatch):
    """Defined in a fixture, so that the kind is known to these tests alone."""
    monkeypatch.setattr(AttachedResult, "kinds", dict(AttachedResult.kinds))

    @dataclass(frozen=True, eq=False)
    class Prices(AttachedResult):
        kind, made_by = "prices", "price_models"
        schemas: ClassVar[Schemas] = {"prices": TableSchema({"model": "text", "price": "number"})}

        settings: PriceSettings
        frames: Mapping[str, pd.DataFrame]
        cheapest: str
        spark: SparkSession | None = None

        def blocks(self):
            rows = self.frames["prices"]
            amounts = [f"{price:.2f} {self.settings.currency}" for price in rows["price"]]
            table = Table([name_column("model", rows["model"]), number_column("price", amounts)])
            return [table, Paragraph(f"{self.cheapest} is the cheapest.")]

    table = Prices.schemas["prices"].from_rows(
        [{"model": "old", "price": 1.5}, {"model": "new", "price": 4.0}]
    )
    return Prices(PriceSettings("EUR"), {"prices": table}, "old")


def test_it_is_stored_read_back_printed_and_reported(spark, tmp_path, prices, capsys):
    se.write_results(tmp_path, result(spark), prices=prices, run_id="first")
    published = pd.read_parquet(tmp_path / "prices")
    assert published[["run_id", "model", "price"]].values.tolist() == [
        ["first", "old", 1.5],
        ["first", "new", 4],
    ]

    run = se.read_results(spark, tmp_path)
    assert (type(run.prices), run.prices.settings, run.prices.cheapest) == (
        type(prices),
        prices.settings,
        "old",
    )
    assert run.prices.table.collect() == [("old", 1.5), ("new", 4.0)]

    run.show()
    for shown in (capsys.readouterr().out, se.report(run), run.prices._repr_html_()):
        assert "4.00 EUR" in shown
        assert "old is the cheapest." in shown


def test_its_keyword_refuses_another_result(prices):
    with pytest.raises(se.SparkEvalError, match=r"prices must come from price_models\(\), but is a dict"):
        se.report(result(None), prices={})
    with pytest.raises(TypeError, match="no keyword 'price'. Did you mean 'prices'"):
        se.report(result(None), price=prices)
