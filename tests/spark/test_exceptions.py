"""One sentence of a Spark error, wherever it is shown."""

from spark_eval.spark.exceptions import root_cause
from spark_eval.store.layout import Root


def test_the_deepest_cause_is_given_without_java_or_credentials():
    trace = (
        "An error occurred while calling o1.parquet.\n"
        ": org.apache.spark.SparkException: [TASK_WRITE_FAILED] Task failed. SQLSTATE: 58030\n"
        "\tat org.apache.spark.Task.run(Task.scala:1)\n"
        "Caused by: java.io.IOException: Denied for hunter22 at https://store.example/x?sig=abc\n"
        "\t... 3 more\n"
    )
    assert root_cause(Exception(trace), ["hunter22"]) == "Denied for *** at https://store.example/x?sig=***."


def test_a_store_hides_every_form_of_credential_that_a_reader_does():
    assert str(Root("https://TOKEN@store.example/runs?sig=abc")) == "https://***@store.example/runs?sig=***"
    assert str(Root("s3a://AKIA:a/b@bucket/runs")) == "s3a://***@bucket/runs"
