"""The Spark session: the caller's or the submitted one as it is, or a quiet local one."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from gatsy.errors import GatsyError
from gatsy.progress import log
from gatsy.spark.discretion import without_messages

# Results must not depend on the machine's time zone, or on which Spark's defaults apply.
_SEMANTICS = {"spark.sql.session.timeZone": "UTC", "spark.sql.ansi.enabled": "true"}
_APP_NAME = "gatsy"
_JVM = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseParallelGC -XX:+UseTransparentHugePages "
    "-XX:NewSize=256m -XX:MetaspaceSize=256m"
)
# Spark copies an array element by element, and has checked each bound and null by then.
_ARROW_UNCHECKED = "-Darrow.enable_unsafe_memory_access=true -Darrow.enable_null_check_for_get=false"
# Where the JVM has little to do, optimizing its code costs more than it saves.
SHORT_JOBS = {
    "spark.driver.extraJavaOptions": f"{_JVM} -XX:TieredStopAtLevel=1 {_ARROW_UNCHECKED}",
    "spark.sql.shuffle.partitions": "2",
    "spark.shuffle.compress": "false",
    "spark.buffer.size": str(1 << 20),
}


class NoSpark(GatsyError):
    """Spark cannot start, or lacks a jar."""


@contextmanager
def sql_settings(spark: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    """Afterwards, the session is as it was."""
    before = {key: spark.conf.get(key, None) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, old in before.items():
            if old is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, old)


def unless_configured(spark: SparkSession, settings: dict[str, str]) -> dict[str, str]:
    """Those of the settings that the job was not submitted with."""
    given = spark.sparkContext.getConf()
    return {key: value for key, value in settings.items() if not any(map(given.contains, (key, f"spark.hadoop.{key}")))}


@contextmanager
def spark_session(
    settings: dict[str, str],
    catalog: bool = False,
    given: SparkSession | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[SparkSession]:
    """`settings` apply to a local session only. A session that is running already is left running.

    `meanwhile` is called while a new session starts.
    """
    if spark := given or _running():
        with sql_settings(spark, _SEMANTICS):
            yield spark
        return

    # The JVM starts on one core, and leaves the others idle.
    beside = threading.Thread(target=meanwhile)
    beside.start()
    builder = SparkSession.builder.enableHiveSupport() if catalog else SparkSession.builder
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ
    with _submitted(builder) if is_submitted else _local(builder, settings) as spark, sql_settings(spark, _SEMANTICS):
        beside.join()
        yield spark


def is_spark_frame(frame: object) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")


def _running() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


@contextmanager
def _submitted(builder: SparkSession.Builder) -> Iterator[SparkSession]:
    spark = builder.getOrCreate()
    try:
        if "SPARK_REMOTE" not in os.environ and not _has_log_settings(spark):
            # Spark's default is thousands of lines for the smallest job.
            spark.sparkContext.setLogLevel("WARN")
        yield spark
    finally:
        spark.stop()


def _has_log_settings(spark: SparkSession) -> bool:
    conf = spark.sparkContext.getConf()
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", ""), "conf")
    in_options = "log4j" in (conf.get("spark.driver.extraJavaOptions") or "")
    return conf.contains("spark.log.level") or in_options or Path(folder, "log4j2.properties").exists()


@contextmanager
def _local(builder: SparkSession.Builder, settings: dict[str, str]) -> Iterator[SparkSession]:
    java = shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if os.environ.get("JAVA_HOME") else None)
    if java is None:
        raise NoSpark("Spark needs Java 25: install a JDK, or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    defaults = {
        "spark.app.name": _APP_NAME,
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": "4g",
        "spark.driver.maxResultSize": "0",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(4 * (cores or 1)),
        "spark.sql.adaptive.enabled": "false",
        "spark.driver.extraJavaOptions": _JVM,
    }
    for key, value in (defaults | settings).items():
        builder.config(key, value)

    with tempfile.TemporaryFile("a+", errors="replace") as said:
        spark = _started(builder, said)
        try:
            yield spark
        except ConnectionError as error:
            raise GatsyError("Spark died, most likely out of memory. Raise spark.driver.memory.") from error
        finally:
            # The caller may have had a SparkContext, but no session yet.
            if spark.sparkContext.appName == settings.get("spark.app.name", _APP_NAME):
                _stop(spark)
            said.seek(0)
            log.debug("Spark said:\n%s", without_messages(said.read()))


def _started(builder: SparkSession.Builder, said: IO[str]) -> SparkSession:
    """The JVM inherits `said` as its standard error, which keeps it off the terminal."""
    sys.stderr.flush()
    terminal = os.dup(2)
    os.dup2(said.fileno(), 2)
    try:
        return builder.getOrCreate()
    except RuntimeError:
        said.seek(0)
        cause = [line for line in said.read().strip().splitlines() if not line.startswith("\t")][-3:]
        raise NoSpark("Spark did not start. It needs Java 25. It said:\n" + "\n".join(cause)) from None
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _stop(spark: SparkSession) -> None:
    """Stop the local JVM too, to free its memory for training. PySpark has no public call for that."""
    spark.stop()
    if gateway := getattr(SparkContext, "_gateway", None):
        SparkContext._gateway = SparkContext._jvm = None
        gateway.close()
        # It exits when its input closes.
        gateway.proc.stdin.close()
