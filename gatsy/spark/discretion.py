"""Keeping cells out of what Spark says. When an expression fails on a cell, Spark quotes it wherever it can."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

# A failed job's other tasks are killed after it has raised, and are logged with its message.
_LAST_WORDS_SECONDS = 1
_OF_EXPRESSIONS = re.compile(
    r"\b(Spark)?(Arithmetic|ArrayIndexOutOfBounds|DateTime|NumberFormat)Exception: \["
    r"|\bSpark(Runtime|Upgrade|NoSuchElement|IllegalArgument)Exception"
    r"|^IllegalArgumentException: \["
)
_IN_EXPRESSIONS = re.compile(r"org\.apache\.spark\.sql\.(errors\.QueryExecutionErrors|catalyst\.(expressions|util)\.)")
_WITHOUT_CELLS = re.compile(
    r"[\d/]+ [\d:]+ [A-Z]+ [\w$]+(?=:)"  # The start of a line of the log,
    r"|\tat [\w$./<>]+\([\w$.: ]*\)$"  # a frame of the JVM,
    r'|  File "[^"]+\.py", line \d+, in \S+$'  # one of Python,
    r"|(Caused by: )?[\w$.]*(Exception|Error)(?=:|$)"  # or the class of an exception.
)


def expression_failure(error: Exception) -> str | None:
    """Spark's name for it, if the error is that of an expression on a cell."""
    said = f"{type(error).__name__}: {error}"
    root = said.rpartition("Caused by: ")[2]
    frame = re.search(r"\tat (org\.apache\.spark\.\S+)", root)
    if "OutOfMemory" in said or not (_OF_EXPRESSIONS.search(said) or (frame and _IN_EXPRESSIONS.match(frame[1]))):
        return None
    name = re.search(r"Exception: \[([A-Z_.]+)\]", said) or re.search(r"(\w+Exception)", root)
    return name[1] if name else "an error"


def without_messages(log: str) -> str:
    """Of Spark's log, who spoke and what was raised where, but not what was said."""
    return "\n".join(found[0] for line in log.splitlines() if (found := _WITHOUT_CELLS.match(line)))


@contextmanager
def unlogged(spark: SparkSession) -> Iterator[None]:
    """The driver logs nothing meanwhile. Executors in other processes keep their own logs."""
    with ExitStack() as afterwards:
        for logger in _python_loggers():
            logger.addFilter(_nothing)
            afterwards.callback(logger.removeFilter, _nothing)
        # Through Spark Connect there is no JVM on this side.
        if (jvm := getattr(spark, "_jvm", None)) is not None:
            level = jvm.org.apache.logging.log4j.LogManager.getRootLogger().getLevel().toString()
            afterwards.callback(_set_level, spark, level)
            _set_level(spark, "OFF")
        try:
            yield
        except Exception as error:
            time.sleep(_LAST_WORDS_SECONDS if expression_failure(error) else 0)
            raise


def _python_loggers() -> list[logging.Logger]:
    """PySpark itself prints a failed query's message through these."""
    return [PySparkLogger.getLogger(name) for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger")]


def _nothing(_: logging.LogRecord) -> bool:
    return False


def _set_level(spark: SparkSession, level: str) -> None:
    # If Spark has died, the error that says so is on its way already.
    with suppress(ConnectionError):
        spark.sparkContext.setLogLevel(level)
