"""S3 as clusters have it: roles, private CAs and endpoints, outages, and servers that only resemble it."""

import gzip
import lzma
import os
import pickle
import random
import sys
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import PLAYLISTS, Project, gatsy, shell
from s3_servers import (
    ROLE,
    Reply,
    Sts,
    careless_bucket,
    error,
    own_authority,
    relay,
    role_settings,
    serving,
    use_settings,
)

from gatsy.errors import InputError, StoreError
from gatsy.ingest.files import cut, list_files
from gatsy.store import open_store
from gatsy.store.s3_client import ATTEMPTS, S3Settings

LOG = b"list,artist\n1,a\n1,b\n"
MINIO = relay(os.environ["AWS_ENDPOINT_URL"])


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))


@pytest.fixture
def through(serve, monkeypatch):
    """Send S3's calls to an `answer`. Retries do not pause."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    return lambda *arguments: monkeypatch.setenv("AWS_ENDPOINT_URL", serve(*arguments))


def check(folder, store, path, status=0):
    return gatsy("check", Project(folder, store).configure(PLAYLISTS | {"path": path}).config, status=status)


def piece_of(path):
    return cut(list_files("log", [path]))[0]


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match", None])
def test_check_finds_a_server_that_ignores_a_condition(tmp_path, through, header):
    through(careless_bucket(ignores=header and header.lower()))
    (tmp_path / "log.csv").write_bytes(LOG)
    said = check(tmp_path, "s3://music/store", "log.csv", status=2 if header else 0)
    assert f"s3://music/store ignores {header}. " in said.err if header else "is writable" in said.out


def test_no_run_starts_on_a_server_that_ignores_a_condition(tmp_path, through):
    through(careless_bucket(ignores="if-match"))
    (tmp_path / "log.csv").write_bytes(LOG)
    config = Project(tmp_path, "s3://music/store").configure(PLAYLISTS | {"path": "log.csv"}).config
    assert "ignores If-Match" in gatsy("build-graph", config, "--run-id", "a", status=2).err


def test_check_finds_a_server_that_has_no_conditions(tmp_path, bucket, through):
    through(
        lambda request: (
            error(501, "NotImplemented") if {"if-match", "if-none-match"} & {*request.headers} else MINIO(request)
        )
    )
    assert "refuses If-None-Match and refuses If-Match" in check(tmp_path, bucket, "log.csv", status=2).err
    assert open_store(bucket).keys("") == []


def test_a_role_that_is_limited_to_a_prefix(tmp_path, bucket, through):
    own = bucket.removeprefix("s3://music/") + "/"

    def limited(request):
        key = (
            request.query.get("prefix", "") if request.path.rstrip("/") == "/music" else request.path[len("/music/") :]
        )
        reply = MINIO(request) if key.startswith(own) else None
        # Without the right to list the whole bucket, a missing key is refused too.
        return error(403, "AccessDenied") if reply is None or reply.status == 404 else reply

    open_store(bucket).write("log.csv", LOG)
    open_store(f"{bucket}-closed").write("log.csv", LOG)
    through(limited)
    for path in (bucket, f"{bucket}/log.csv", f"{bucket}/*.csv"):
        assert "2 are usable" in check(tmp_path, bucket, path).out
    assert "no file at" in check(tmp_path, bucket, f"{bucket}/absent.csv", status=2).err
    assert "AccessDenied" in check(tmp_path, bucket, f"{bucket}-closed/log.csv", status=2).err

    store = open_store(bucket)
    store.copy("absent", "copy")
    assert store.swap("pointer", None, b"1")
    store.copy("pointer", "copy")
    assert store.read("copy") == b"1"


def test_a_refusal_is_not_taken_for_a_missing_file(bucket, through):
    open_store(bucket).write("log.csv", LOG)
    through(lambda request: MINIO(request) if "list-type" in request.query else error(403, "AccessDenied"))
    with pytest.raises(InputError, match="GetObject got AccessDenied"):
        open_store(bucket).read("log.csv")
    with pytest.raises(InputError, match="HeadObject got 403"):
        piece_of(f"{bucket}/log.csv")


@pytest.mark.parametrize("failing", ["PUT", "HEAD", "prefix", "range"])
def test_an_outage_exits_1_wherever_it_strikes(tmp_path, bucket, through, failing):
    open_store(bucket).write("in/log.csv", LOG)
    through(
        lambda request: (
            error(503, "SlowDown") if failing in (request.method, *request.query, *request.headers) else MINIO(request)
        )
    )
    store = bucket if failing == "PUT" else str(tmp_path / "store")
    assert "If a later try fails too" in check(tmp_path, store, f"{bucket}/in", status=1).err


@pytest.mark.parametrize("name", ["log.parquet", "log.csv.gz", "log.csv.xz"])
def test_an_outage_is_not_taken_for_a_corrupt_file(tmp_path, bucket, through, name):
    pq.write_table(pa.table({"list": [1, 1], "artist": ["a", "b"]}), parquet := pa.BufferOutputStream())
    contents = {"parquet": parquet.getvalue().to_pybytes(), "gz": gzip.compress(LOG), "xz": lzma.compress(LOG)}
    open_store(bucket).write(name, contents[name.rpartition(".")[2]])
    through(lambda request: error(503, "SlowDown") if "range" in request.headers else MINIO(request))
    assert "GetObject got SlowDown" in check(tmp_path, str(tmp_path / "store"), f"{bucket}/{name}", status=1).err


@pytest.mark.parametrize("fault", [error(503, "SlowDown"), Reply(206, b"li", {"content-length": len(LOG)})])
def test_a_task_tries_as_often_as_the_driver(bucket, through, fault):
    open_store(bucket).write("log.csv", LOG)
    faults = []
    through(lambda request: faults.pop() if faults and "range" in request.headers else MINIO(request))
    piece = pickle.loads(pickle.dumps(piece_of(f"{bucket}/log.csv")))
    faults += [fault] * (ATTEMPTS - 1)
    assert piece.open().read() == LOG
    faults += [fault] * ATTEMPTS
    with pytest.raises(StoreError):
        piece.open().read()


def test_files_are_read_as_from_a_folder_in_few_requests(bucket, through):
    data = random.Random(0).randbytes(3 << 20)
    table = pa.table({"a": range(1000)})
    pq.write_table(table, parquet := pa.BufferOutputStream())
    files = {"a.gz": gzip.compress(data, 0), "a.xz": lzma.compress(data[:200_000]), "a": data, "empty": b""}
    for name, content in (files | {"a.parquet": parquet.getvalue().to_pybytes()}).items():
        open_store(bucket).write(name, content)
    requests = []
    through(lambda request: requests.append(request) or MINIO(request))

    def opened(name):
        return piece_of(f"{bucket}/{name}").open()

    assert pa.input_stream(opened("a.gz"), compression="gzip").read() == data
    with lzma.open(opened("a.xz")) as file:
        assert file.read() == data[:200_000]
    assert opened("a").get_stream(5, 2 << 20).read(4 << 20) == data[5 : 5 + (2 << 20)]
    assert opened("empty").read() == b""
    assert pq.ParquetFile(opened("a.parquet")).read() == table
    assert sum("range" in request.headers for request in requests) <= 10

    late = opened("a")
    open_store(bucket).delete("a")
    with pytest.raises(FileNotFoundError):
        late.read()


def test_a_private_ca_must_be_named(tmp_path, bucket, through, monkeypatch):
    open_store(bucket).write("log.csv", LOG)
    authority, certificate = own_authority(tmp_path)
    through(MINIO, certificate)
    assert "Set AWS_CA_BUNDLE" in check(tmp_path, bucket, bucket, status=2).err
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    assert "absent.pem: No such file" in check(tmp_path, bucket, bucket, status=2).err
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority))
    assert "2 are usable" in check(tmp_path, bucket, bucket).out


@pytest.mark.parametrize("kind", ["profile", "web identity"])
def test_a_task_gets_the_role_the_ca_and_the_endpoints(tmp_path, bucket, serve, through, monkeypatch, kind):
    open_store(bucket).write("log.csv", LOG)
    authority, certificate = own_authority(tmp_path)
    sts = Sts()
    settings = role_settings(kind, tmp_path, serve(sts, certificate))
    use_settings(monkeypatch, settings | {"AWS_CA_BUNDLE": authority})
    signers = set()
    through(lambda request: signers.add(request.signer) or MINIO(request), certificate)
    (tmp_path / "task").write_bytes(pickle.dumps((open_store(bucket), piece_of(f"{bucket}/log.csv"))))

    # The task's machine has only its own token. Were the endpoints not sent, it would be refused.
    authority.unlink()
    machine = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    machine |= {name: value for name, value in settings.items() if name.endswith(("_ARN", "_TOKEN_FILE"))}
    machine |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": serve(lambda _: error(403, "AccessDenied"))}
    task = "import pickle; store, piece = pickle.load(open('task', 'rb')); store.write('copy', piece.open().read())"
    shell(sys.executable, "-c", task, cwd=tmp_path, env=machine)

    assert signers == {sts.session["AccessKeyId"]}
    assert [grant.get("ExternalId") for grant in sts.grants] == ["outside" if kind == "profile" else None] * 2
    monkeypatch.undo()
    assert open_store(bucket).read("copy") == LOG


def test_a_role_is_renewed_while_a_file_is_open(tmp_path, bucket, serve, monkeypatch):
    open_store(bucket).write("log.csv", LOG)
    sts = Sts(lasting=60)
    use_settings(monkeypatch, role_settings("profile", tmp_path, serve(sts)))
    file = piece_of(f"{bucket}/log.csv").open()
    sts.grants.clear()
    assert file.read() == LOG
    assert sts.grants


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (
            "web identity",
            {"AWS_ROLE_ARN": f"{ROLE}-other"},
            "AssumeRoleWithWebIdentity got AccessDenied. Check the role",
        ),
        ("web identity", {"AWS_WEB_IDENTITY_TOKEN_FILE": "absent"}, "absent: No such file"),
        ("web identity", {"AWS_WEB_IDENTITY_TOKEN_FILE": ""}, "no S3 credentials"),
        ("profile", {"AWS_PROFILE": "nobody"}, "(nobody) could not be found"),
        ("profile", {"AWS_ENDPOINT_URL": "127.0.0.1"}, "with its http://"),
    ],
)
def test_wrong_settings_exit_2(tmp_path, bucket, serve, monkeypatch, kind, change, message):
    use_settings(monkeypatch, role_settings(kind, tmp_path, serve(Sts())) | change)
    assert message in check(tmp_path, bucket, bucket, status=2).err


def test_a_vpc_endpoint_is_kept_and_the_default_is_not(monkeypatch):
    """Settings only: nothing is called."""
    private = "https://bucket.vpce-0a1b-2c3d.s3.eu-west-1.vpce.amazonaws.com"
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert (S3Settings.find().endpoint, S3Settings.find().region) == (None, "eu-west-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", private)
    assert S3Settings.find().endpoint == private
