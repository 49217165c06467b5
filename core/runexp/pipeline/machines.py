"""How the other machines of a run know whether machine 0 is still worth waiting for.

Machine 0 keeps these in the store's folder of locks, named for the run's endpoint:

    .json      its status. It is removed when the run succeeds
    N.lock     held while it runs, so the system releases it after a kill. Machine N probes it
    N.unread   there from its start until the run succeeds, or machine N has ended
"""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from time import monotonic
from typing import Any, Self

from runexp.atomic import write_json
from runexp.digests import digest
from runexp.errors import InputError, RunError
from runexp.execution.failures import report_exception
from runexp.execution.job import Placement
from runexp.logs import log
from runexp.store.entries import Store, try_lock

# How long the other machines wait for machine 0 to start.
START_SECONDS = 600
# The same, if it has already failed. That may have been an earlier run, which is being repeated.
RESTART_SECONDS = 20
WHOLE_RUN = "run"
KILLED = "machine 0 was killed. Run the same command on every machine to continue."


def _file(store: Store, placement: Placement, suffix: str) -> Path:
    return store.locks / f"machines-{digest(placement.rdzv_endpoint)}.{suffix}"


def machine_role(
    store: Store, placement: Placement
) -> "AbstractContextManager[Leader | Follower | None]":
    """Encloses a run, and gives this machine's role in it: None if it is the only machine."""
    if placement.nnodes == 1:
        return nullcontext()
    return Follower(store, placement) if placement.node_rank else Leader(store, placement)


class Leader:
    """Encloses machine 0's run, and publishes its status."""

    def __init__(self, store: Store, placement: Placement) -> None:
        self._store, self._placement = store, placement
        self._status: dict[str, Any] = {"run": uuid.uuid4().hex, "step": None, "failed": []}
        self._status_file = _file(store, placement, "json")
        self._others = range(1, placement.nnodes)

    def __enter__(self) -> Self:
        store, placement = self._store, self._placement
        with ExitStack() as locks:
            if not (lock := try_lock(_file(store, placement, "0.lock"))):
                raise InputError(
                    f"another machine 0 is running with --rdzv-endpoint {placement.rdzv_endpoint}. "
                    "Give each machine its own --node-rank, and each run its own port."
                )
            locks.callback(lock.release)
            # Before the locks, so that an earlier run's status is never taken for this one's.
            self._publish()
            for rank in self._others:
                _file(store, placement, f"{rank}.unread").touch()
                locks.enter_context(store.lock(_file(store, placement, f"{rank}.lock").name))
            self._locks = locks.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._locks:
            if failure:
                self._report_failure(WHOLE_RUN)
                return
            self._status_file.unlink(missing_ok=True)
            for rank in self._others:
                _file(self._store, self._placement, f"{rank}.unread").unlink(missing_ok=True)

    @contextmanager
    def computing(self, fingerprint: str) -> Iterator[None]:
        """Encloses a step, whose lock the caller holds."""
        # A run that was killed leaves it behind.
        self._store.workspace(fingerprint).ready.unlink(missing_ok=True)
        self._publish(step=fingerprint)
        try:
            yield
        except BaseException:
            self._report_failure(fingerprint)
            raise

    def _publish(self, **changes: Any) -> None:
        self._status |= changes
        write_json(self._status_file, self._status)

    def _report_failure(self, what: str) -> None:
        # If the folder cannot be written, that is the error which is on its way.
        with suppress(OSError):
            self._publish(failed=[*self._status["failed"], what])


class Follower:
    """Encloses the run of any other machine, and watches machine 0."""

    def __init__(self, store: Store, placement: Placement) -> None:
        self._store, self._status_file = store, _file(store, placement, "json")
        self._lock = _file(store, placement, f"{placement.node_rank}.lock")
        self._unread = _file(store, placement, f"{placement.node_rank}.unread")
        self._first_status, self._has_seen_leader = self._read_status(), False
        # When machine 0 was last seen running, or else when this machine began to wait.
        self._since: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._since is not None:
            self._unread.unlink(missing_ok=True)

    def poll(self, fingerprint: str) -> bool:
        """Whether machine 0 wants this machine to join that step now. Raises if it never will."""
        is_running, status = self._leader_is_running(), self._read_status()
        if is_running or self._since is None:
            self._since = monotonic()
            if not is_running:
                log.info("waiting for machine 0 to start")
        self._has_seen_leader |= is_running
        is_current = self._has_seen_leader or status != self._first_status
        if is_current and {fingerprint, WHOLE_RUN} & set(status.get("failed", ())):
            raise RunError("machine 0 failed or was stopped. Its own output says why.")
        if is_running:
            is_at_step = status.get("step") == fingerprint
            return is_at_step and self._store.workspace(fingerprint).ready.exists()
        if status and self._has_seen_leader:
            raise RunError(KILLED)
        waited = monotonic() - self._since
        if waited > RESTART_SECONDS and self._unread.exists():
            raise RunError(
                "machine 0 failed or was stopped before this machine could join it. Its own "
                "output says why. Start it again, and then this one."
            )
        if waited > START_SECONDS:
            raise RunError(
                f"machine 0 has not been seen for {START_SECONDS // 60} minutes. Check that it "
                f"runs the same command, and that {self._store.root} is on shared storage."
            )
        return False

    @contextmanager
    def watching(self, fingerprint: str) -> Iterator[None]:
        """Encloses a joined step. A failure report ends its ranks if machine 0 is lost."""
        done = threading.Event()

        def watch() -> None:
            try:
                while not done.wait(1):
                    self.poll(fingerprint)
            except RunError as error:
                report_exception(self._store.workspace(fingerprint), None, error)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            try:
                yield
            finally:
                done.set()
                watcher.join()
        except RunError as error:
            # The ranks can only say that they lost a peer.
            if not self._leader_is_running() and self._read_status().get("failed") == []:
                raise RunError(KILLED) from error
            raise

    def _leader_is_running(self) -> bool:
        if lock := try_lock(self._lock):
            lock.release()
        return lock is None

    def _read_status(self) -> dict[str, Any]:
        try:
            return json.loads(self._status_file.read_bytes())
        except FileNotFoundError:
            return {}
