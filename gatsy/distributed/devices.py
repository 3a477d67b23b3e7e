"""Which device a rank trains on. A GPU that cannot be used is an error, never a reason to take the CPU."""

import glob
import os

import torch

from gatsy.errors import GatsyError, WrongMachine
from gatsy.progress import log

# A container has these files for the GPUs that it was given, even when it cannot load their driver.
_GPU_DEVICE_FILES = "/dev/nvidia[0-9]*"
_CPU_REMEDY = "To train on the CPU, set model.device=cpu, or GATSY_DEVICE=cpu where model.device is auto."


def choose_device(requested: str) -> torch.device:
    """Return this rank's device, by `model.device`. GATSY_DEVICE says what `auto` means on this machine."""
    if requested == "auto":
        requested = os.environ.get("GATSY_DEVICE") or "auto"
    if requested not in ("auto", "cpu", "cuda"):
        raise WrongMachine(f'GATSY_DEVICE is "{requested}", but must be auto, cpu or cuda.')
    if requested == "cpu":
        return torch.device("cpu")

    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available():
        return _initialize_gpu(local_rank)
    if _has_gpu():
        raise _make_gpu_error(_get_cuda_failure())
    if requested == "cuda":
        raise WrongMachine(f"training must run on a GPU, but this process was given none. {_CPU_REMEDY}")

    local_world_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if local_world_size > 1 and local_rank == 0:
        log.warning(
            "There is no GPU, so %d ranks share this machine's CPU and memory. Without a GPU, torchrun's "
            "--nproc-per-node auto starts a rank for each core. Set GATSY_DEVICE to cuda to fail instead, "
            "or to cpu if this is meant.",
            local_world_size,
        )
    return torch.device("cpu")


def describe_device(device: torch.device) -> str:
    """Return a name for the log and the manifest, such as `cuda:0 (NVIDIA H100, CUDA 12.6)` or `cpu (8 threads)`."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda})"
    thread_count = torch.get_num_threads()
    return f"cpu ({thread_count} thread{'s' if thread_count > 1 else ''})"


def _initialize_gpu(index: int) -> torch.device:
    if index >= torch.cuda.device_count():
        raise WrongMachine(
            f"local rank {index} has no GPU: this machine has {torch.cuda.device_count()}. Lower --nproc-per-node."
        )
    device = torch.device("cuda", index)
    try:
        torch.cuda.set_device(device)
        # A GPU that is older than the wheel's kernels is available, and fails at the first of them.
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        raise _make_gpu_error(str(error)) from error
    return device


def _has_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    return not is_hidden and bool(glob.glob(_GPU_DEVICE_FILES))


def _get_cuda_failure() -> str:
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return str(error)
    return "CUDA finds no device"


def _make_gpu_error(reason: str) -> GatsyError:
    """Return an error with exit status 1, since a retry may be scheduled on a working node."""
    first_line = reason.strip().partition("\n")[0]
    return GatsyError(
        f"this machine has a GPU, but torch {torch.__version__} cannot use it: {first_line}\n"
        "CUDA 13 needs driver 580 or later, and CUDA 12 needs 525; `nvidia-smi` shows the driver's version. "
        "On GKE, LD_LIBRARY_PATH must hold /usr/local/nvidia/lib64.\n" + _CPU_REMEDY
    )
