"""The process that works on database files for a Python program. `_workers` starts it, and says why.

It must start quickly, so it does not import pandas.
"""

import os
import pickle
import select
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import Connection

from pipa_db._native import Handle, Rows


@dataclass(frozen=True)
class SharedRows:
    """Stands in a reply for rows, which follow it as a file in memory in Arrow's stream format."""

    position: int


def serve(descriptor: int) -> None:
    """Answers one call after another, until the program closes its end of the socket or ends."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The programs that a call runs, such as git, must not keep the socket open.
    os.set_inheritable(descriptor, False)
    channel, messages = socket.socket(fileno=os.dup(descriptor)), Connection(descriptor)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        threading.Thread(target=_interrupt_on_hangup, args=[descriptor], daemon=True).start()
        while True:
            reply, files = _answer(*pickle.loads(messages.recv_bytes()))
            messages.send((reply, len(files)))
            for file in files:
                socket.send_fds(channel, [b"\0"], [file])
                os.close(file)
    # Nothing is left to tidy, and the hangup's interrupt may still be on its way.
    os._exit(0)


def _interrupt_on_hangup(descriptor: int) -> None:
    """The call that is under way then stops as it does on Ctrl-C, and undoes what it wrote."""
    poller = select.poll()
    poller.register(descriptor, select.POLLRDHUP)
    poller.poll()
    os.kill(os.getpid(), signal.SIGINT)


@lru_cache(maxsize=64)
def _handle(path: str) -> Handle:
    return Handle(path, False)


def _answer(path: str, method: str | None, arguments: tuple[object, ...]) -> tuple[object, list[int]]:
    """The result or the exception of a call, and the files of its rows. Without a method, it opens the database."""
    files: list[int] = []

    def shared(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(shared, value))
        if isinstance(value, Rows):
            files.append(_file_of(value))
            return SharedRows(len(files) - 1)
        return value

    try:
        if method is None:
            Handle(path, False)
            return None, files
        return shared(getattr(_handle(path), method)(*arguments)), files
    except Exception as error:  # noqa: BLE001, as the program raises it
        return error, files


def _file_of(rows: Rows) -> int:
    import pyarrow as pa

    file = os.memfd_create("pipa-db rows")
    batches = pa.RecordBatchReader.from_stream(rows)
    with pa.OSFile(f"/proc/self/fd/{file}", "wb") as sink, pa.ipc.new_stream(sink, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return file
