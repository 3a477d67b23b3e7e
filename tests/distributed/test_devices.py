"""The choice of a device, and what becomes of ranks whose peer is lost."""

import os
import queue
import sys
import time
from contextlib import suppress

import pytest
import torch
import torch.distributed as dist
from helpers import gatsy
from processes import Process, free_port

from benchmarks.graphs import build_synthetic_run
from gatsy.distributed.context import initialize_distributed
from gatsy.distributed.devices import choose_device, describe_device
from gatsy.distributed.heartbeat import monitor_heartbeats
from gatsy.errors import GatsyError, InputError

CPU = torch.device("cpu")
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that finds no GPU")


@pytest.fixture(autouse=True)
def _bare_machine(tmp_path, monkeypatch):
    monkeypatch.setattr("gatsy.distributed.devices._GPU_DEVICE_FILES", f"{tmp_path}/nvidia[0-9]*")
    for name in ("GATSY_DEVICE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def said(monkeypatch):
    lines = []
    for level in ("info", "warning"):
        monkeypatch.setattr(f"gatsy.progress.log.{level}", lambda text, *values: lines.append(text % values))
    return lines


@without_a_gpu
def test_the_device_is_logged(said):
    with initialize_distributed("auto") as context:
        assert context.device == CPU
    assert said == [f"Device: {describe_device(CPU)}"]
    assert describe_device(CPU).startswith(f"cpu ({torch.get_num_threads()} thread")


@without_a_gpu
def test_a_run_that_landed_on_a_machine_without_a_gpu_can_be_trained_on_another(tmp_path, monkeypatch):
    build_synthetic_run(str(tmp_path), 400, ("log",), model={"steps": 1})
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GATSY_DEVICE", "cuda")
    assert "must run on a GPU" in gatsy("train", tmp_path, "--run-id", "a", status=2).err
    monkeypatch.delenv("GATSY_DEVICE")
    assert "has its tables" in gatsy("train", tmp_path, "--run-id", "a").out


def test_a_machine_can_demand_a_gpu_unless_the_run_asks_for_the_cpu(monkeypatch):
    with pytest.raises(InputError, match="must run on a GPU"):
        choose_device("cuda")
    monkeypatch.setenv("GATSY_DEVICE", "cuda")
    with pytest.raises(InputError, match="must run on a GPU"):
        choose_device("auto")
    assert choose_device("cpu") == CPU
    monkeypatch.setenv("GATSY_DEVICE", "gpu")
    with pytest.raises(InputError, match="must be auto, cpu or cuda"):
        choose_device("auto")


@without_a_gpu
@pytest.mark.parametrize(("name", "value"), [("GATSY_DEVICE", "cpu"), ("CUDA_VISIBLE_DEVICES", "")])
def test_a_gpu_without_its_driver_fails_unless_it_is_declined(tmp_path, monkeypatch, name, value):
    (tmp_path / "nvidia0").touch()
    with pytest.raises(GatsyError, match=r"has a GPU, but torch .* cannot use it: .*(driver|CUDA)") as caught:
        choose_device("auto")
    assert caught.value.exit_status == 1
    monkeypatch.setenv(name, value)
    assert choose_device("auto") == CPU


@without_a_gpu
def test_a_gpu_that_runs_no_kernel_fails_and_so_does_a_rank_too_many(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.set_device", lambda device: None)
    with pytest.raises(GatsyError, match="cannot use it"):
        choose_device("auto")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(InputError, match="local rank 1 has no GPU"):
        choose_device("auto")


@without_a_gpu
def test_ranks_on_a_cpu_that_nobody_asked_for_are_warned_of(monkeypatch, said):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "64")
    choose_device("cpu")
    assert said == []
    choose_device("auto")
    assert "64 ranks share this machine's CPU" in said[0]


@pytest.mark.parametrize("fails", [False, True])
def test_a_peer_is_lost_only_if_it_leaves_unfinished(monkeypatch, fails):
    monkeypatch.setattr("gatsy.distributed.heartbeat._INTERVAL_SECONDS", 0.005)
    store = dist.HashStore()
    lost = queue.Queue()
    with monitor_heartbeats(store, 0, 2, lost.put):
        with suppress(MemoryError), monitor_heartbeats(store, 1, 2, lost.put):
            time.sleep(0.5)
            assert lost.empty()
            if fails:
                raise MemoryError
        if fails:
            assert lost.get(timeout=30) == 1
        else:
            time.sleep(0.5)
    assert lost.empty()


WAITING = """
import time
from gatsy.distributed import heartbeat
from gatsy.distributed.collectives import all_gather_objects
from gatsy.distributed.context import initialize_distributed
heartbeat._INTERVAL_SECONDS = 0.05
with initialize_distributed("cpu") as context:
    time.sleep(5 * context.rank)
    all_gather_objects(None, context)
    print("waited for a slow rank", flush=True)
    while True:
        all_gather_objects(None, context)
        time.sleep(0.1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [0, 1])
def test_a_frozen_rank_ends_the_other_even_if_it_holds_the_store(tmp_path, frozen):
    """A frozen process keeps its sockets open, so gloo waits for it as NCCL may for a dead one."""
    env = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}

    def rank(number):
        return Process(tmp_path / f"{number}.log", sys.executable, "-c", WAITING, env=env | {"RANK": str(number)})

    with rank(frozen) as lost, rank(1 - frozen) as other:
        other.wait_for("waited for a slow rank")
        with lost.stopped():
            assert other.process.wait(60) == 1
    assert f"No heartbeat from rank {frozen}" in other.said
