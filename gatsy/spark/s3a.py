"""A Spark session whose S3A goes where boto3 goes, as the same identity, and trusts the same certificates."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pyspark import SparkContext
from pyspark.sql import SparkSession

from gatsy.progress import log
from gatsy.spark.packing import is_connect
from gatsy.spark.session import spark_session, sql_settings, unless_configured
from gatsy.spark.truststore import trust_store
from gatsy.store.s3_client import S3Settings

_CLOUD = "org.apache.spark.internal.io.cloud"
# The magic committer uploads parts unfinished and completes them at commit. S3 has no atomic rename.
_MAGIC_COMMITTER = {
    "spark.sql.sources.commitProtocolClass": f"{_CLOUD}.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": f"{_CLOUD}.BindingParquetOutputCommitter",
    "fs.s3a.committer.name": "magic",
}

_S3A = "org.apache.hadoop.fs.s3a"
_PROVIDER = "fs.s3a.aws.credentials.provider"
_ACCESS_KEY = "fs.s3a.access.key"
_FROM_KEYS = f"{_S3A}.TemporaryAWSCredentialsProvider,{_S3A}.SimpleAWSCredentialsProvider"
_FROM_THE_MACHINE = f"{_S3A}.auth.IAMInstanceCredentialsProvider"
# Unlike S3A's own chain, this one knows of web identity and of profiles.
_SDK_CHAIN = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"

_TRUST_STORE = "javax.net.ssl.trustStore"
_TRUST_FILE = "gatsy-trust.jks"
# Options on a JVM's command line win over this variable, so the user's own are kept.
_EXECUTOR_OPTIONS = "spark.executorEnv.JDK_JAVA_OPTIONS"


@contextmanager
def s3a_session(settings: dict[str, str]) -> Iterator[SparkSession]:
    """As `spark_session`. What the job was submitted with takes precedence."""
    found = S3Settings.find()
    properties = _java_properties(found)
    if properties:
        options = " ".join(f"-D{name}={value}" for name, value in properties.items())
        settings = {_EXECUTOR_OPTIONS: options} | settings
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            SparkContext.setSystemProperty(_EXECUTOR_OPTIONS, options)

    with tempfile.TemporaryDirectory() as folder, spark_session(settings) as spark:
        if is_connect(spark):
            yield spark
            return
        # PySpark has no public way to ask the driver's JVM anything, or to renew its TLS context.
        jvm: Any = spark.sparkContext._jvm
        if found.bundle:
            path = Path(folder, _TRUST_FILE)
            path.write_bytes(trust_store(found.bundle.text))
            spark.sparkContext.addFile(str(path))
            properties[_TRUST_STORE] = str(path)
        _set_on_driver(jvm, properties)

        wanted = endpoint_settings(found) | _committer_settings(jvm)
        own = dict.fromkeys([_PROVIDER, _ACCESS_KEY], "")
        if unless_configured(spark, own) == own:
            wanted |= credential_settings(found)
        with sql_settings(spark, unless_configured(spark, wanted)):
            yield spark


def endpoint_settings(found: S3Settings) -> dict[str, str]:
    if found.endpoint:
        return {
            "fs.s3a.endpoint": found.endpoint,
            "fs.s3a.endpoint.region": found.signing_region,
            "fs.s3a.path.style.access": "true",
        }
    # Without a region S3A first asks a fixed one, which a VPC's gateway endpoint does not reach.
    return {"fs.s3a.endpoint.region": found.region} if found.region else {}


def credential_settings(found: S3Settings) -> dict[str, str]:
    keys = found.identity.keys
    role = found.identity.role
    wanted: dict[str, str | None] = {}
    if keys:
        wanted |= {_ACCESS_KEY: keys.access, "fs.s3a.secret.key": keys.secret, "fs.s3a.session.token": keys.token}
    if role:
        wanted |= {
            _PROVIDER: f"{_S3A}.auth.AssumedRoleCredentialProvider",
            "fs.s3a.assumed.role.credentials.provider": _FROM_KEYS if keys else _FROM_THE_MACHINE,
            "fs.s3a.assumed.role.arn": role.arn,
            "fs.s3a.assumed.role.session.name": role.session_name,
            "fs.s3a.assumed.role.external.id": role.external_id,
        }
        if endpoint := _sts_endpoint(found.sts_endpoint):
            wanted["fs.s3a.assumed.role.sts.endpoint"] = endpoint
            wanted["fs.s3a.assumed.role.sts.endpoint.region"] = found.signing_region
    elif not keys and found.identity.origin not in ("iam-role", "container-role"):
        wanted[_PROVIDER] = _SDK_CHAIN
    return {name: value for name, value in wanted.items() if value}


def _committer_settings(jvm: Any) -> dict[str, str]:
    """Spark refuses the very setting of a class that it cannot load."""
    loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
    if loader.getResource(f"{_CLOUD.replace('.', '/')}/PathOutputCommitProtocol.class") is not None:
        return _MAGIC_COMMITTER
    # Its renames are copies, and not atomic. But nobody reads an attempt's folder before the stage has its marker.
    log.info("Spark has no spark-hadoop-cloud jar, so the default committer writes to S3.")
    return {}


def _sts_endpoint(address: str | None) -> str | None:
    """S3A takes a bare host name. Any other address gets there by `aws.endpointUrlSts`."""
    if address is None:
        return None
    parts = urlsplit(address)
    return parts.hostname if parts.scheme == "https" and parts.port is None else None


def _java_properties(found: S3Settings) -> dict[str, str]:
    """What S3A has no setting for. An executor finds the trust store in its working folder."""
    properties = {}
    if found.bundle:
        properties[_TRUST_STORE] = _TRUST_FILE
    if found.identity.origin.startswith("assume-role"):
        properties["aws.region"] = found.signing_region
    if found.sts_endpoint:
        properties["aws.endpointUrlSts"] = found.sts_endpoint
    return properties


def _set_on_driver(jvm: Any, properties: dict[str, str]) -> None:
    unset = {name: value for name, value in properties.items() if jvm.java.lang.System.getProperty(name) is None}
    for name, value in unset.items():
        jvm.java.lang.System.setProperty(name, value)
    if _TRUST_STORE in unset:
        # S3A uses the default context, which has read the old trust store if Spark downloaded its packages.
        context = jvm.javax.net.ssl.SSLContext.getInstance("TLS")
        context.init(None, None, None)
        jvm.javax.net.ssl.SSLContext.setDefault(context)
