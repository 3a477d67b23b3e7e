"""GraphFrames and S3A, with their real jars."""

import os
from contextlib import nullcontext
from dataclasses import replace

import networkx as nx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import EDGES, ROOT, Project, csv_text, gatsy, shell
from processes import spark_cluster
from s3_servers import ROLE, Sts, own_authority, relay, role_settings, serving, use_settings

from gatsy.spark.jars import coordinates
from gatsy.spark.s3a import credential_settings, endpoint_settings
from gatsy.spark.session import NoSpark
from gatsy.store import open_store
from gatsy.store.s3_client import S3Settings
from gatsy.store.s3_identity import Identity, Role


def write_graph(project):
    graph = nx.relabel_nodes(nx.union(nx.powerlaw_cluster_graph(14, 2, 0.5, seed=1), nx.path_graph([20, 21, 22])), str)
    project.write("edges.csv", csv_text("a,b", graph.edges))
    return graph


@pytest.mark.parametrize("cluster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_statistics_equal_networkx_through_s3a(tmp_path, bucket, spark, cluster):
    project = Project(tmp_path, bucket).configure(EDGES)
    graph = write_graph(project)
    project.stage("build-graph", "a")
    packages = gatsy("jars", "graphframes", "s3a").out.strip()
    options = ["--packages", packages, "--conf", "spark.ui.enabled=false"]
    with spark_cluster(tmp_path) if cluster else nullcontext(("local[2]", None)) as (master, _):
        said = shell(
            "spark-submit", "--master", master, *options, ROOT / "jobs/graph_stats.py", bucket, "--run-id", "a"
        )
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in said.out + said.err
    kept = open_store(bucket).read("runs/a/logs/graph-stats.log").decode()
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in kept
    assert "Computing network statistics" in kept
    assert "INFO DAGScheduler" not in said.out + said.err
    project.stage("run", "a")
    found, giant = project.manifest["network"], graph.subgraph(max(nx.connected_components(graph), key=len))
    expected = {
        "components": 2,
        "giant_share": 14 / 17,
        "mean_clustering": nx.average_clustering(graph),
        "transitivity": nx.transitivity(graph),
        "mean_shortest_path": nx.average_shortest_path_length(giant),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert {hub["artist"]: hub["pagerank"] for hub in found["hubs"]} == pytest.approx(nx.pagerank(graph), abs=2e-3)
    assert open_store(bucket).read_json("runs/a/network/_SUCCESS")["committer"] == "magic"


def submit_statistics(store, packages, master="local[2]"):
    options = ["--master", master, "--packages", ",".join(packages), "--conf", "spark.ui.enabled=false"]
    return shell("spark-submit", *options, ROOT / "jobs/graph_stats.py", store, "--run-id", "a")


@pytest.mark.slow
def test_without_the_committers_jar_the_default_one_writes(tmp_path, bucket, spark):
    project = Project(tmp_path, bucket).configure(EDGES)
    write_graph(project)
    project.stage("build-graph", "a")
    said = submit_statistics(bucket, [each for each in coordinates(["graphframes", "s3a"]) if "cloud" not in each])
    assert "so the default committer writes" in said.out + said.err
    assert project.read("runs/a/stages/graph-stats.json")["statistics"]["components"] == 2
    files = [key for key in open_store(bucket).keys("runs/a/network") if key.endswith(".parquet")]
    assert sum(pq.read_table(pa.BufferReader(open_store(bucket).read(key))).num_rows for key in files) == 17


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["profile", "web identity"])
def test_s3a_takes_a_role_and_a_private_ca_on_a_cluster(tmp_path, bucket, spark, monkeypatch, kind):
    project = Project(tmp_path, bucket).configure(EDGES)
    write_graph(project)
    project.stage("build-graph", "a")
    authority, certificate = own_authority(tmp_path)
    minio = relay(os.environ["AWS_ENDPOINT_URL"])
    sts = Sts()
    signers = set()

    def answer(request):
        signers.add((request.signer, "Hadoop" in request.headers["user-agent"]))
        return minio(request)

    with serving(answer, certificate) as s3_address, serving(sts, certificate) as sts_address:
        use_settings(monkeypatch, role_settings(kind, tmp_path, sts_address))
        with spark_cluster(tmp_path) as (master, _):
            monkeypatch.setenv("AWS_ENDPOINT_URL", s3_address)
            monkeypatch.setenv("AWS_CA_BUNDLE", str(authority))
            submit_statistics(bucket, coordinates(["graphframes", "s3a"]), master)
    monkeypatch.undo()
    assert project.read("runs/a/stages/graph-stats.json")["statistics"]["components"] == 2
    assert signers == {(sts.session["AccessKeyId"], by_s3a) for by_s3a in (False, True)}
    # boto3, the driver's JVM, and an executor's.
    assert len(sts.grants) >= 3


def test_s3a_is_told_of_vpc_endpoints_and_of_a_role_from_the_instance():
    s3 = "https://bucket.vpce-0a.s3.eu-west-1.vpce.amazonaws.com"
    sts = "vpce-0b.sts.eu-west-1.vpce.amazonaws.com"
    found = S3Settings(Identity(None, Role(ROLE, "job", None), "assume-role"), "eu-west-1", s3, f"https://{sts}", None)
    assert endpoint_settings(found)["fs.s3a.endpoint"] == s3
    assert endpoint_settings(replace(found, endpoint=None)) == {"fs.s3a.endpoint.region": "eu-west-1"}
    wanted = credential_settings(found)
    assert wanted["fs.s3a.assumed.role.sts.endpoint"] == sts
    assert wanted["fs.s3a.assumed.role.credentials.provider"].endswith("IAMInstanceCredentialsProvider")
    # A cluster's own provider stays in charge of the instance's role.
    assert credential_settings(replace(found, identity=Identity(None, None, "iam-role"))) == {}


@pytest.fixture
def without_hadoop(tmp_path, monkeypatch):
    """The jars of a Spark that was built without Hadoop, as far as their names go."""
    for name in ("spark/jars/spark-core_2.13-4.1.0", "common/hadoop-common-3.4.1-tests", "common/hadoop-common-3.4.1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path / "spark"))


def test_hadoops_version_comes_from_the_class_path(tmp_path, without_hadoop, monkeypatch):
    with pytest.raises(NoSpark, match="SPARK_DIST_CLASSPATH"):
        coordinates(["s3a"])
    monkeypatch.setenv("SPARK_DIST_CLASSPATH", f"{tmp_path}/etc:{tmp_path}/common/*")
    assert coordinates(["s3a"]) == [
        "org.apache.hadoop:hadoop-aws:3.4.1",
        "org.apache.spark:spark-hadoop-cloud_2.13:4.1.0",
    ]


def test_where_the_jars_are_not_known_graph_stats_says_so_and_exits_0(tmp_path, bucket, spark, without_hadoop):
    project = Project(tmp_path, bucket).configure(EDGES)
    write_graph(project)
    project.stage("build-graph", "a")
    assert "give Spark the jars of GraphFrames and S3A yourself" in project.stage("graph-stats", "a").err


def test_without_the_jar_a_run_says_so_and_publishes(project):
    write_graph(project)
    project.configure(EDGES, network={"max_edges": 1000, "wait": "10m"}, spark={"spark.jars.packages": ""})
    assert "No network statistics: their jars are not available" in project.run().err
    assert (project.manifest["network"], project.manifest["statistics"]["artists"]) == (None, 17)
    assert "not ready within" in project.run("network.wait=0s").err


def test_paths_equal_networkx(project):
    graph = write_graph(project)
    project.configure(EDGES).run()
    for goal in map(str, range(13)):
        found, paths = (
            gatsy("path", project.store, 13, goal, "--json").json(),
            list(nx.all_shortest_paths(graph, "13", goal)),
        )
        assert [each["artist"] for each in found["chain"]] in paths
        assert found["erdos"] == len(paths[0]) - 2
        assert found["resistive_erdos"] == pytest.approx(1 / sum(1 / (len(path) - 1) for path in paths))
    assert "No chain" in gatsy("path", project.store, 0, 20).out
