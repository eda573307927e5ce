"""A real Spark cluster on loopback: a master, two workers, and an executor's JVM for each."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def cluster(folder, settings=()):
    """The executors' logs go to `folder`/home/work, and the event file to `folder`/events."""
    home, own = folder / "home", Path(pyspark.__file__).parent
    home.mkdir()
    (folder / "events").mkdir()
    shutil.copytree(own / "bin", home / "bin")
    for name in ("jars", "python"):
        (home / name).symlink_to(own / name)
    (home / "RELEASE").touch()
    scala = next(own.glob("jars/spark-core_*")).name.split("_")[1].split("-")[0]
    environment = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": scala, "OMP_NUM_THREADS": "1"}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    environment |= {"PYSPARK_PYTHON": sys.executable}
    # The JVMs do little of the work, and start much faster without their optimising compiler.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    usual = {
        "spark.driver.extraJavaOptions": java,
        "spark.executor.extraJavaOptions": java,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder / "scratch"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": str(folder / "events"),
        "spark.eventLog.compress": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
    }
    with mock.patch.dict(os.environ, environment):
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        with builder.config(map=usual | dict(settings)).getOrCreate() as session:
            yield session


def executors(folder):
    """The process ids of this cluster's own executors."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (process / "cwd").resolve().is_relative_to(folder.resolve() / "home/work")
            if is_ours and b"CoarseGrainedExecutorBackend" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return sorted(found)
