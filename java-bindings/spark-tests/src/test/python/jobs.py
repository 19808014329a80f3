"""PySpark jobs over the view `rows`, in the Spark that PySparkJobs has started."""

import sqlite3
import sys

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession, functions

ROWS = 31_400


def collect(rows, _output):
    assert len({row.k for row in rows.collect()}) == rows.count() == ROWS


def to_pandas(rows, _output):
    rows.sparkSession.conf.set("spark.sql.execution.arrow.pyspark.enabled", True)
    rows.sparkSession.conf.set(
        "spark.sql.execution.arrow.pyspark.fallback.enabled", False
    )
    keys = rows.toPandas().k
    assert keys.nunique() == len(keys) == ROWS


def udf(rows, _output):
    assert len(rows.select(functions.udf(str)("k")).collect()) == ROWS


def foreach_partition(rows, output):
    def insert(partition):
        with sqlite3.connect(output) as database:
            database.execute("CREATE TABLE IF NOT EXISTS written (k)")
            database.executemany("INSERT INTO written VALUES (?)", list(partition))

    rows.foreachPartition(insert)
    database = sqlite3.connect(output)
    (written,) = database.execute("SELECT count(*) FROM written").fetchone()
    assert written == ROWS, f"the job succeeded with {written} rows for {ROWS}"


def udf_then_foreach_partition(rows, output):
    foreach_partition(rows.select(functions.udf(str)("k")), output)


def rdd(rows, _output):
    assert rows.rdd.map(lambda _: 1).sum() == ROWS


def running_session():
    gateway = launch_gateway()
    jvm = gateway.jvm
    context = jvm.JavaSparkContext(jvm.org.apache.spark.SparkContext.getOrCreate())
    conf = SparkConf(_jvm=jvm, _jconf=context.getConf())
    return SparkSession(SparkContext(gateway=gateway, jsc=context, conf=conf))


if __name__ == "__main__":
    job, output = sys.argv[1:]
    spark = running_session()
    # An RDD job does not see a session's settings.
    restarts = "spark.memledger.restarts"
    spark.sparkContext.setLocalProperty(restarts, spark.conf.get(restarts, None))
    globals()[job](spark.table("rows"), output)
