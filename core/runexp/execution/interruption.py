"""Ctrl-C and SIGTERM: the first asks the workers for a checkpoint, and the second kills them."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from runexp.logs import log

RESUME = "Run the same command again to continue."


class Interrupted(Exception):
    """Raised in a step's thread after a signal. The run exits when all its threads have ended."""


@dataclass
class Interruption:
    """The signals received so far."""

    signals: list[int] = field(default_factory=list)

    @property
    def asked(self) -> bool:
        return bool(self.signals)

    @property
    def insisted(self) -> bool:
        return len(self.signals) > 1

    def check(self) -> None:
        if self.asked:
            raise Interrupted


def _hang_up() -> list[int]:
    """A closed terminal counts as SIGTERM, unless the command runs under nohup."""
    number = getattr(signal, "SIGHUP", None)
    return [number] if number and signal.getsignal(number) != signal.SIG_IGN else []


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Handle these signals during the block. Outside the main thread, it has no effect."""
    is_main = threading.current_thread() is threading.main_thread()
    old_handlers = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, old_handler in old_handlers.items():
            signal.signal(number, old_handler)


@contextmanager
def deferred_signals() -> Iterator[Interruption]:
    """Record signals during the block, and handle the first as usual when the block ends."""
    interruption = Interruption()
    numbers = (signal.SIGINT, signal.SIGTERM, *_hang_up())
    try:
        with handling(numbers, lambda number, _: interruption.signals.append(number)):
            yield interruption
    except Interrupted:
        # If this process got no signal, the workers or another machine did.
        interruption.signals.append(signal.SIGTERM)
    if interruption.asked:
        log.info("Interrupted. %s", RESUME)
        if interruption.signals[0] == signal.SIGINT:
            raise KeyboardInterrupt
        sys.exit(128 + signal.SIGTERM)
