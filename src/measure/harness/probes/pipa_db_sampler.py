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

    # Each frame's code, and the offset of the instruction that it is at.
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

        stacks, lines = list(self.weights.items()), []
        lines_of = {code: _lines(code) for code in {code for stack, _ in stacks for code, _ in stack}}
        for stack, weights in stacks:
            frames = [
                [getattr(code, "co_qualname", code.co_name), _path(code), lines_of[code].get(at, code.co_firstlineno)]
                for code, at in stack
            ]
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
                frames.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        if frames:
            self.weights.setdefault(tuple(reversed(frames)), []).append(weight)


def _cpu_ns(thread: int) -> int:
    try:
        return time.clock_gettime_ns(time.pthread_getcpuclockid(thread))
    except OSError:  # The thread has just ended.
        return 0


def _lines(code: CodeType) -> dict[int, int]:
    """The line that a sample at each instruction belongs to.

    A running thread can be looked at only in calls and where a loop jumps back. A sample at such a jump stands for the
    whole turn of the loop, so it goes to the loop's first line, and not to the line that happens to be its last.
    """
    import dis

    lines, line = {}, code.co_firstlineno
    for start, end, own in code.co_lines():
        line = own or line
        lines.update(dict.fromkeys(range(start, end), line))
    jumps = (it for it in dis.get_instructions(code) if it.opcode in dis.hasjrel or it.opcode in dis.hasjabs)
    return lines | {it.offset: min(lines[it.offset], lines[it.argval]) for it in jumps if it.argval < it.offset}


def _path(code: CodeType) -> str:
    return code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
