"""Training progress: a bar on a terminal, and plain lines elsewhere."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import rich.progress

LINE_SECONDS = 20.0
# A callback that logs metrics by name at an optimiser step.
Track = Callable[[Mapping[str, float], int], None]


class Stopped(Exception):
    """All ranks have agreed to stop here, because one of them was asked to."""


class Meter:
    """A progress display, used as a context manager. The style "none" shows only log lines."""

    def __init__(self, name: str, stream: TextIO | None, style: str = "bar") -> None:
        self._name, self._stream, self._style = name, stream, style
        self._bar: rich.progress.Progress | None = None
        if style == "bar" and stream and stream.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TextColumn("{task.fields[status]}", markup=False),
                console=Console(file=stream),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task(name, total=1.0, status="")
        self._origin: tuple[float, float] | None = None
        self._last_line = monotonic()
        self._loss: float | None = None

    def __enter__(self) -> "Meter":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, step: int, done: float, loss: float) -> None:
        now = monotonic()
        self._loss = loss if self._loss is None else 0.9 * self._loss + 0.1 * loss
        self._origin = self._origin or (now, done)
        began, done_then = self._origin
        status = f"step {step}, loss {self._loss:.4f}"
        if done > done_then:
            left = (now - began) * (1 - done) / (done - done_then)
            status += f", {timedelta(seconds=round(left))} left"
        if self._bar:
            self._bar.update(self._task, completed=done, status=status)
        elif self._style != "none" and now - self._last_line >= LINE_SECONDS:
            self._last_line = now
            self.write(f"{done:.0%}, {status}\n")

    def write(self, line: str) -> None:
        """Print one line above the bar. This lets a meter serve as a logging stream."""
        text = f"{self._name}: {line.rstrip()}"
        if self._bar:
            self._bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
        elif self._stream:
            print(text, file=self._stream, flush=True)
