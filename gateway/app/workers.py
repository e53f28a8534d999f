"""`--workers N`: a parent that forks the workers, passes signals on, and replaces the dead."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from gateway.core.errors import SetupError, StoreDown
from gateway.telemetry.logs import Log

RESPAWN_SECONDS = 1


@dataclass
class Worker:
    first: bool  # it applies the configuration and shows the banner
    ready: Callable[[], None]
    metrics_file: Path | None = None


def supervise(count: int, listener: socket.socket, work: Callable[[Worker], None]) -> None:
    if not hasattr(os, "fork"):
        raise SetupError("--workers needs Linux or macOS. Run several nodes instead.")
    _Parent(listener, work).run(count)


class _Parent:
    def __init__(self, listener: socket.socket, work: Callable[[Worker], None]) -> None:
        self._listener = listener
        self._work = work
        self._workers: dict[int, BaseProcess] = {}
        self._stopping = False
        self._lifeline, self._held_end = os.pipe()  # it ends when this process does
        self._metrics = tempfile.mkdtemp(prefix="tallygate-metrics-")
        self._handlers = {
            signal.SIGINT: self._stop,
            signal.SIGTERM: self._stop,
            signal.SIGHUP: lambda *_: self._tell(signal.SIGHUP),
        }

    def run(self, count: int) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        try:
            self._start_first()
            for slot in range(1, count):
                self._start(slot)
            while self._workers:
                wait([worker.sentinel for worker in self._workers.values()])
                self._replace_the_dead()
        finally:
            shutil.rmtree(self._metrics, ignore_errors=True)

    def _start_first(self) -> None:
        """Alone, so that whatever stops a start is said once."""
        hear, say = multiprocessing.Pipe(duplex=False)
        with hear:
            with say:
                self._start(0, say)
            try:
                failure = hear.recv()
            except EOFError:
                failure = None if self._stopping else SetupError("A worker died as it started.")
        if failure:
            self._workers[0].join()
            raise failure

    def _replace_the_dead(self) -> None:
        dead = {slot: worker for slot, worker in self._workers.items() if not worker.is_alive()}
        for slot, worker in dead.items():
            del self._workers[slot]
            if not self._stopping:
                _complain(f"Worker {worker.pid} ended with {worker.exitcode}, and is replaced.")
        time.sleep(0 if self._stopping or not dead else RESPAWN_SECONDS)
        for slot in dead:
            self._start(slot)

    def _start(self, slot: int, say: Connection | None = None) -> None:
        # Until the worker is on the list and has its own handlers, a signal would go astray.
        signal.pthread_sigmask(signal.SIG_BLOCK, self._handlers)
        if not self._stopping:
            worker = multiprocessing.get_context("fork").Process(target=self._be, args=(slot, say))
            worker.start()
            self._workers[slot] = worker
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._handlers)

    def _stop(self, *_: object) -> None:
        self._tell(signal.SIGQUIT if self._stopping else signal.SIGTERM)
        self._stopping = True
        self._listener.close()  # so that new connections are refused, and not left waiting

    def _tell(self, number: int) -> None:
        for worker in self._workers.values():
            with suppress(ProcessLookupError):
                os.kill(worker.pid or 0, number)

    def _be(self, slot: int, say: Connection | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._handlers)
        os.close(self._held_end)
        threading.Thread(target=self._end_with_parent, daemon=True).start()

        def report(failure: Exception | None = None) -> None:
            if say and not say.closed:
                with say, suppress(BrokenPipeError):
                    say.send(failure)
            elif failure:
                _complain(f"A worker cannot run: {failure}")

        try:
            self._work(Worker(say is not None, report, Path(self._metrics, f"{slot}.json")))
        except SetupError as error:
            report(SetupError(str(error)))
        except StoreDown as error:
            report(error)
        finally:
            if wait([self._lifeline], 0):
                shutil.rmtree(self._metrics, ignore_errors=True)

    def _end_with_parent(self) -> None:
        wait([self._lifeline])
        os.kill(os.getpid(), signal.SIGTERM)


def _complain(message: str) -> None:
    lines = Log(shared=True)  # only for a moment, since a process that forks should have no threads
    lines.emit(logging.makeLogRecord({"msg": message, "levelname": "ERROR"}))
    lines.close()
