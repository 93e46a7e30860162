"""Samples the Python frames of this process from a thread of its own, which needs no privileges.

Each stack weighs the CPU time that its thread used since the sample before. The stacks are appended to a file, one
JSON object a line, so that every process of a command can add its own.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    Stack = tuple[tuple[CodeType, int], ...]

PAUSE_SECONDS = 0.0005
OWN_FOLDER = os.path.dirname(__file__)


class Sampler:
    def __init__(self, path: str) -> None:
        self.path = path
        self.weights: dict[Stack, list[int]] = {}
        self.cpu_ns: dict[int, int] = {}
        self.is_on = False
        # This frame and its callers are left out of the stacks.
        self.outermost: FrameType | None = None
        # A running thread gives way to the sampler only after this long.
        sys.setswitchinterval(PAUSE_SECONDS)
        self._start_thread()
        os.register_at_fork(after_in_child=self._start_thread)
        atexit.register(self.save)

    def switch_on(self, outermost: FrameType | None = None) -> None:
        self.cpu_ns = {thread: _cpu_ns(thread) for thread in sys._current_frames()}
        self.outermost, self.is_on = outermost, True

    def switch_off(self) -> None:
        self.is_on = False

    def save(self) -> None:
        self.switch_off()
        import json

        lines = []
        for stack, weights in list(self.weights.items()):
            frames = [[getattr(code, "co_qualname", code.co_name), _path(code), line] for code, line in stack]
            lines.append(json.dumps({"frames": frames, "samples": len(weights), "weight": sum(weights)}) + "\n")
        with open(self.path, "ab", buffering=0) as file:
            file.write("".join(lines).encode())
        self.weights = {}

    def _start_thread(self) -> None:
        self.weights, self.cpu_ns = {}, {}
        # A thread of `threading` would show in the program's own list of threads.
        _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        own_thread = _thread.get_ident()
        while True:
            time.sleep(PAUSE_SECONDS)
            if self.is_on:
                for thread, frame in sys._current_frames().items():
                    if thread != own_thread:
                        self._sample(thread, frame)

    def _sample(self, thread: int, frame: FrameType | None) -> None:
        now = _cpu_ns(thread)
        weight, self.cpu_ns[thread] = now - self.cpu_ns.get(thread, 0), now
        frames = []
        while weight > 0 and frame is not None and frame is not self.outermost:
            if not frame.f_code.co_filename.startswith(OWN_FOLDER):
                frames.append((frame.f_code, frame.f_lineno or _last_line(frame)))
            frame = frame.f_back
        if frames:
            self.weights.setdefault(tuple(reversed(frames)), []).append(weight)


def _cpu_ns(thread: int) -> int:
    try:
        return time.clock_gettime_ns(time.pthread_getcpuclockid(thread))
    except OSError:  # The thread has just ended.
        return 0


def _last_line(frame: FrameType) -> int:
    """The jump back to the top of a loop may have no line. It gets that of the instruction before it."""
    lines = [line for start, _, line in frame.f_code.co_lines() if line and start <= frame.f_lasti]
    return lines[-1] if lines else frame.f_code.co_firstlineno


def _path(code: CodeType) -> str:
    return code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
