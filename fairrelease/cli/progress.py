"""What a run is doing, on stderr: its stages' log, and in a terminal a line that keeps moving."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from fairrelease.pipeline.local import running
from fairrelease.pipeline.stage import log


class _Lines(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._start = console, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self._start), 60)
        line = f"{minutes:2}:{seconds:02} {running.get()}: {record.getMessage()}"
        style = "dim" if record.levelno < logging.WARNING else "yellow"
        self._console.print(Text(line, style), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    console = Console(stderr=True)
    log.setLevel(logging.INFO)
    log.addHandler(lines := _Lines(console))
    try:
        with console.status("") as status:
            yield lambda text: status.update(Text(text))
    finally:
        log.removeHandler(lines)
