import os
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
from batch.conftest import catalog, make_rows, model, ratings, recommend_each  # noqa: F401

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.master.rest.enabled": "false",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.sql.shuffle.partitions": "2",
    # Collecting the many users of one test would exceed this limit.
    "spark.driver.maxResultSize": "1m",
    # The JVM's optimizing compiler costs more than it saves in short jobs.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A cluster of two executors, each a process of its own, on loopback."""
    pyspark = pytest.importorskip("pyspark")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    home = tmp_path_factory.mktemp("spark")  # Executors leave their logs in Spark's home.
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS)
        session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def to_spark(spark):
    """Convert a polars frame or a dict of columns to a Spark DataFrame."""
    return lambda rows: spark.createDataFrame(pl.DataFrame(rows).to_arrow())
