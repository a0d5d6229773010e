"""Where a model runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .errors import FairreleaseError, InputError


def choose_device(name: str) -> torch.device:
    """The device for "cpu", "cuda", "cuda:N", or "auto", which is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdigit()):
        raise InputError(f"`device` must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(
            f"`device` is {name}, but torch finds no such CUDA device here; use auto or cpu, or "
            "install a CUDA build of torch on a machine with a GPU."
        )
    return torch.device(name)


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise FairreleaseError(
            "The GPU ran out of memory; lower `batch_rows`, drop columns with many categories, or "
            "set `device` to cpu."
        ) from None
