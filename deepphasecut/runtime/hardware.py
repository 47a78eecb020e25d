"""What the machine is good at."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from deepphasecut.runtime.errors import check_choice

# Once glibc has seen a block this large freed, it reuses smaller ones and stops mapping each anew. That
# makes an iteration at 512×512 1.7 times as fast. The block is never touched, so it costs no memory.
torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


def device_named(option: str, name: str | torch.device | None) -> torch.device:
    """Return the device that a user names. By default it is a GPU, if there is one."""
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["cuda"] * (len(present) > 1)
    check_choice(option, chosen := str(name or present[-1]), present)
    return torch.device(chosen)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Tell whether convolutions run on bfloat16 units. Emulated, they are slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    features = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(map(features.get, ("avx512_bf16", "amx_bf16")))


def fast_convolutions(device: torch.device) -> torch.autocast:
    """Return a context in which convolutions run in bfloat16, where that is faster."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def keep_freed_memory() -> None:
    """Have glibc reuse even the largest blocks. This holds for the process, so only training does it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(most_mappings, 0)
        mallopt(trim_threshold, 2**30)


def chunk_size(device: torch.device, pixels: int) -> int:
    """Return how many patterns of `pixels` to solve at once: a CPU wants its cache, a GPU wants work."""
    return max(1, (2**18 if device.type == "cpu" else 2**23) // pixels)


@contextmanager
def threads_for(work: torch.Tensor) -> Iterator[None]:
    """Use one CPU thread for a tensor so small that sharing out its FFT costs more than it saves."""
    usual = torch.get_num_threads()
    if usual == 1 or not work.is_cpu or work.numel() > 128**2:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def memory(device: torch.device) -> int:
    """Return the bytes that the device has."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total
