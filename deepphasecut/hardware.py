"""What the machine is good at."""

import torch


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


def chunk_size(device: torch.device, pixels: int) -> int:
    """Return how many patterns of `pixels` to solve at once: a CPU wants its cache, a GPU wants work."""
    return max(1, (2**18 if device.type == "cpu" else 2**23) // pixels)
