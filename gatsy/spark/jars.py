"""The optional jars, matched to the installed Spark."""

import os
import re
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import pyspark

from gatsy.spark.session import NoSpark


def coordinates(needs: Collection[str]) -> list[str]:
    scala, spark = _jar_version("spark-core_").split("-", 1)
    found = []
    if "graphframes" in needs:
        found.append(f"io.graphframes:graphframes-spark4_{scala}:{_graphframes_version()}")
    if "s3a" in needs:
        found.append(f"org.apache.hadoop:hadoop-aws:{_jar_version('hadoop-client-api-', 'hadoop-common-')}")
        found.append(f"org.apache.spark:spark-hadoop-cloud_{scala}:{spark}")
    return found


def _graphframes_version() -> str:
    try:
        return metadata.version("graphframes-py")
    except metadata.PackageNotFoundError:
        raise NoSpark("graphframes-py is not installed.") from None


def _jar_version(*prefixes: str) -> str:
    """Of the first jar that has one of the names. A Spark built without Hadoop finds it on SPARK_DIST_CLASSPATH."""
    home = os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent
    jars = sorted(Path(home, "jars").glob("*.jar"))
    for entry in map(Path, filter(None, os.environ.get("SPARK_DIST_CLASSPATH", "").split(os.pathsep))):
        jars += sorted(entry.parent.glob("*.jar")) if entry.name == "*" else [entry]

    name = re.compile(rf"(?:{'|'.join(prefixes)})(\d.*)(?<!-tests)\.jar")
    for jar in jars:
        if found := name.fullmatch(jar.name):
            return found[1]
    raise NoSpark(
        f"neither the Spark in {home} nor SPARK_DIST_CLASSPATH has a {prefixes[0]}*.jar, "
        "so the jars that match it are not known."
    )
