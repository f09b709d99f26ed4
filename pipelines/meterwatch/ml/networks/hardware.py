"""Where a network trains, and in what precision."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from meterwatch.ml.onnx import single_precision
from meterwatch.settings.detection import NetworkSettings


def training_device(settings: NetworkSettings) -> torch.device:
    use_cuda = settings.device == "auto" and torch.cuda.is_available()
    return torch.device("cuda" if use_cuda else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def as_tensor(values: NDArray[Any], device: torch.device | None = None) -> torch.Tensor:
    # torch wants arrays that it may write to, which those from Polars or a mapped file are not.
    return torch.as_tensor(
        np.require(single_precision(values), requirements=["C", "W"]), device=device
    )
