"""Filling a large table's cells in several processes."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from runexp.errors import RunError
from runexp.io.tables import Row
from runexp.models.base import chunks
from runexp.paths import size_of
from runexp.prediction.model import Model
from runexp.threads import count_threads

# From texts to the new cells of each.
Fill = Callable[[Sequence[str]], list[list[Row]]]

# Each process holds a copy of the model and its link table. A larger model keeps threads busy.
LARGEST_COPY = 32e6
# With less text for each process, starting it would cost more than it saves.
PROCESS_CHARACTERS = 400_000

_fill: Fill


def count_processes(model: Model, characters: int) -> int:
    """Threads do little for a small model, since much of its time goes to Python."""
    if not (model.predictor.is_light and model.path) or characters < 2 * PROCESS_CHARACTERS:
        return 1
    if multiprocessing.current_process().daemon:
        # Such a process, as in a caller's own pool, may have no children.
        return 1
    if size_of(model.path, *(model.linker.inputs if model.linker else ())) > LARGEST_COPY:
        return 1
    return min(count_threads(), characters // PROCESS_CHARACTERS)


def fill_in_processes(
    fill: Fill, texts: Iterable[str], processes: int
) -> Generator[list[Row], None, None]:
    """The cells of each text, in order. Only a few chunks are in memory at a time."""
    # Unlike multiprocessing, loky does not run the caller's script again in each process.
    from joblib.externals.loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    pool = ProcessPoolExecutor(processes, initializer=_start, initargs=(fill,), env=one_thread)
    waiting: deque[Future[Any]] = deque()
    try:
        for chunk in chunks(texts, len):
            waiting.append(pool.submit(_work, chunk))
            if len(waiting) > 2 * processes:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    except BrokenExecutor as error:
        advice = "Set OMP_NUM_THREADS=1 to use one process, which needs less memory."
        raise RunError(f"a process that was predicting has died. {advice}") from error
    finally:
        for future in waiting:
            future.cancel()
        pool.shutdown()


def _start(fill: Fill) -> None:
    global _fill
    _fill = fill
    # Ctrl-C is for the command, which then ends these processes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()


def _end_with(parent: int) -> None:
    """If the command is killed, this process would wait for ever to hand in its result."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(texts: Sequence[str]) -> list[list[Row]]:
    return _fill(texts)
