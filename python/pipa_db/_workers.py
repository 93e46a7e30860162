"""Makes the calls on a database file in other processes.

SQLite guards a file with POSIX locks, which belong to a whole process. Python's `sqlite3` is a second copy of SQLite
that knows nothing of ours. In one process the two would not keep each other out, and whichever closed the file would
drop the locks of both. So this process never opens the file.
"""

import atexit
import io
import numbers
import os
import pickle
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipa_db._worker import SharedRows
from pipa_db.errors import Error, OpenError, PipaWarning

_START: str = "import sys; sys.path[:] = sys.argv[2:]; from pipa_db._worker import serve; serve(int(sys.argv[1]))"
_MOST_IDLE_WORKERS: int = 4
_SECONDS_BEFORE_WARNING: float = 3
# Smaller results are copied, as a process may have only so many mappings.
_LEAST_MAPPED_BYTES: int = 1 << 20
_WRITING_METHODS: frozenset[str] = frozenset({"ab", "bisect", "ingest", "record"})


class HandleInWorker:
    """Has the methods of `_native.Handle`. Rows arrive as Arrow tables."""

    def __init__(self, path: str) -> None:
        self._path: str = os.path.join(os.getcwd(), path) if not os.path.isabs(path) else path
        self._call(None)

    def __getattr__(self, method: str) -> Callable[..., object]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str | None, *arguments: object) -> object:
        if method and method not in _WRITING_METHODS and not os.path.exists(self._path):
            raise OpenError(f"{self._path}: no such database")
        request = io.BytesIO()
        _PlainPickler(request).dump((self._path, method, arguments))
        worker = _take_worker()
        try:
            reply = worker.ask(request.getvalue(), self._path)
        except BaseException:
            worker.stop()
            raise
        if len(_idle) < _MOST_IDLE_WORKERS:
            _idle.append(worker)
        else:
            worker.stop()
        if isinstance(reply, Exception):
            raise reply
        return reply


class _PlainPickler(pickle.Pickler):
    """Sends paths, text and numbers as the built-in types, since a worker cannot import the program's own classes."""

    def reducer_override(self, value: object) -> Any:  # noqa: ANN401
        if isinstance(value, os.PathLike):
            return str, (os.fsdecode(value),)
        if isinstance(value, str):
            return str, (str.__str__(value),)
        if isinstance(value, numbers.Integral):
            return int, (int(value),)
        if isinstance(value, numbers.Real):
            return float, (float(value),)
        return NotImplemented


def _surroundings() -> object:
    """What a process inherits when it starts, and a call may depend on."""
    with suppress(OSError):
        folder = os.stat(".")
        status = Path("/proc/self/status").read_bytes().splitlines()
        permissions = [line for line in status if line.startswith((b"Umask:", b"Uid:", b"Gid:"))]
        return folder.st_dev, folder.st_ino, permissions, dict(os.environ)
    return object()


class _Worker:
    def __init__(self, surroundings: object) -> None:
        self.surroundings: object = surroundings
        self._channel: socket.socket
        self._channel, theirs = socket.socketpair()
        # A program may have set a default timeout for all sockets.
        self._channel.setblocking(True)
        theirs.setblocking(True)
        self._messages: Connection[bytes, tuple[object, int]] = Connection(os.dup(self._channel.fileno()))
        # A server that embeds Python names itself in sys.executable.
        is_python = os.path.basename(sys.executable or "").startswith("python")
        python = sys.executable if is_python else os.path.join(sys.exec_prefix, "bin", "python3")
        folders = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[1])]
        with theirs:
            # In a session of its own it does not get the terminal's Ctrl-C, which is for the program to handle.
            self._process: subprocess.Popen[bytes] = subprocess.Popen(
                [python, "-c", _START, str(theirs.fileno()), *folders],
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        _started.add(self)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: bytes, path: str) -> object:
        try:
            self._messages.send_bytes(request)
            if not self._messages.poll(_SECONDS_BEFORE_WARNING) and _is_awaited_here(path):
                advice = "the call waits until its transaction has ended and its cursors are read or closed"
                warnings.warn(f"{path} is locked by a connection of this program; {advice}", PipaWarning, stacklevel=4)
            reply, file_count = self._messages.recv()
            tables = [self._receive_rows() for _ in range(file_count)]
        except (EOFError, ConnectionError):
            raise Error(f"{path}: the process that works on it ended with status {self._process.wait()}") from None

        def with_rows(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(map(with_rows, value))
            return tables[value.position] if isinstance(value, SharedRows) else value

        return with_rows(reply)

    def _receive_rows(self) -> pa.Table:
        _, files, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not files:
            raise EOFError
        try:
            open_file = pa.memory_map if os.fstat(files[0]).st_size >= _LEAST_MAPPED_BYTES else pa.OSFile
            with open_file(f"/proc/self/fd/{files[0]}") as source:
                return pa.ipc.open_stream(source).read_all()
        finally:
            os.close(files[0])

    def disown(self) -> None:
        _started.discard(self)
        self._messages.close()
        self._channel.close()

    def stop(self) -> None:
        """Waits until the worker has undone the call that is under way."""
        self.disown()
        self._process.wait()


def _is_awaited_here(path: str) -> bool:
    """Whether both this process and another hold a lock on the file, or this one holds a write lock."""
    with suppress(OSError):
        inode = f":{os.stat(path).st_ino}"
        # A line is like `1: POSIX ADVISORY READ 1234 08:01:5678 1073741826 1073742335`.
        locks = [line.split()[-5:-2] for line in Path("/proc/locks").read_text().splitlines()]
        holders = {(kind, pid == str(os.getpid())) for kind, pid, file in locks if file.endswith(inode)}
        return ("WRITE", True) in holders or {("READ", True), ("WRITE", False)} <= holders
    return False


# Threads share these without a lock, as they only add or take one element at a time.
_started: set[_Worker] = set()
_idle: list[_Worker] = []


def _take_worker() -> _Worker:
    surroundings = _surroundings()
    with suppress(IndexError):
        while True:
            worker = _idle.pop()
            if worker.surroundings == surroundings and worker.is_alive():
                return worker
            worker.stop()
    return _Worker(surroundings)


@atexit.register
def _stop_idle_workers() -> None:
    while _idle:
        _idle.pop().stop()


def _disown_workers() -> None:
    """A forked process starts workers of its own."""
    _idle.clear()
    for worker in list(_started):
        worker.disown()


os.register_at_fork(after_in_child=_disown_workers)
