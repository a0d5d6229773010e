"""Where a model runs."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .errors import FairreleaseError, InputError

_TRYING = threading.Lock()


def choose_device(name: str) -> torch.device:
    """The device for "cpu", "cuda", "cuda:N", or "auto", which is CUDA where that works."""
    if name == "auto":
        return _automatic()
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdigit()):
        raise InputError(f"`device` must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(
            f"`device` is {name}, but torch finds no such CUDA device here; use auto or cpu, or "
            "install a CUDA build of torch on a machine with a GPU."
        )
    if kind == "cuda" and (fault := _fault(name)):
        raise InputError(f"`device` is {name}, but {fault}, or use auto or cpu.")
    return torch.device(name)


def _automatic() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _fault("cuda"):
        warnings.warn(f"Using the CPU, since {fault}.", RuntimeWarning, stacklevel=3)
    return torch.device("cpu" if fault else "cuda")


def _fault(name: str) -> str | None:
    """torch also lists a GPU that its build or the driver is too new or too old for.

    Trying one loads CUDA's linear algebra as well, which fails if two threads are the first to
    need it (pytorch issue 90613). Every model chooses its device before it computes anything.
    """
    try:
        with _TRYING:
            _compute_on(name)
    except Exception as error:  # torch raises several kinds, by what is wrong
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        return (
            f"torch {torch.__version__} cannot compute on the GPU ({cause}); update the NVIDIA "
            "driver or install a build of torch that supports this GPU"
        )
    return None


def _compute_on(name: str) -> None:
    identity = torch.eye(2, device=name)
    factor, _ = torch.linalg.cholesky_ex(identity @ identity)
    factor.sum().item()  # a kernel's failure may show only when its result is read


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    """Turn the GPU's running out of memory into an error that says what to lower."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise FairreleaseError(
            "The GPU ran out of memory; lower `batch_rows`, drop columns with many categories, or "
            "set `device` to cpu."
        ) from None
