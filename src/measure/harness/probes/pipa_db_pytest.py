"""A pytest plugin that lists the tests of pytest-benchmark, or runs chosen ones for a given number of iterations.

PIPA_DB_PLAN names a JSON file that says which. What is found is appended to the plan's `report`, one JSON object a
line, so that a crash loses nothing that came before it.
"""

from __future__ import annotations

import json
import os
import resource
import struct
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from pipa_db_sampler import Sampler

if TYPE_CHECKING:
    from pytest_benchmark.fixture import BenchmarkFixture

PLAN = json.loads(Path(os.environ["PIPA_DB_PLAN"]).read_text())
# The iterations of each test to run, by its id. It is None where the tests are only listed.
ITERATIONS: dict[str, int] | None = PLAN["iterations"]
TREE, CHECKOUT = Path(PLAN["tree"]), Path(PLAN["checkout"])
LONGEST_WAIT_SECONDS = 10

sampler = Sampler(PLAN["stacks"]) if PLAN["stacks"] else None


def report(**facts: object) -> None:
    with open(PLAN["report"], "a") as file:
        print(json.dumps(facts), file=file)


def in_tree(folder: str) -> str:
    """`pip install -e` puts the user's checkout on the path, where both sides would find the same code."""
    path = Path(folder)
    if not path.is_relative_to(CHECKOUT) or path.is_relative_to(sys.prefix):
        return folder
    own = TREE / path.relative_to(CHECKOUT)
    return str(own) if own.is_dir() else folder


sys.path[:] = map(in_tree, sys.path)


def foreign_import() -> str | None:
    """Says so if one of the revision's packages was imported from somewhere else."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if "." not in name and hasattr(module, "__dict__") else None
        is_own = any((TREE / folder / name / "__init__.py").is_file() for folder in (".", "src"))
        if file and is_own and not Path(file).resolve().is_relative_to(TREE.resolve()):
            return f"it imports {name} from {file}, and not from the revision; put the revision's on PYTHONPATH"
    return None


class Meeting:
    """Keeps two sides that share a core in step, so that each test meets the same machine on both."""

    def __init__(self) -> None:
        self.files = [Path(file) for file in PLAN["meeting"] or []]

    def arrive(self, position: int) -> None:
        if self.files:
            # A file's size can be changed and read in one step.
            self.files[0].touch()
            os.truncate(self.files[0], position + 1)

    def wait(self, position: int) -> None:
        self.arrive(position)
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while self.files and not (self.files[1].exists() and self.files[1].stat().st_size > position):
            if time.monotonic() > deadline:
                self.files = []
            time.sleep(0.0005)


meeting = Meeting()


class Timer:
    """pytest-benchmark's timer, which it reads before and after each round."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.readings: list[tuple[int, int, int]] = []

    def __call__(self) -> float:
        is_start = len(self.readings) % 2 == 0
        if not self.readings:
            meeting.wait(self.position)
        if sampler and is_start:
            sampler.switch_on(outermost=sys._getframe(1))
        elif sampler:
            sampler.switch_off()
        # The waits are counted outside the time that is measured.
        waits = _waits() if is_start else 0
        wall_ns, cpu_ns = time.perf_counter_ns(), time.process_time_ns()
        self.readings.append((wall_ns, cpu_ns, waits if is_start else _waits()))
        return wall_ns / 1e9

    def totals(self, rounds: int) -> tuple[int, int]:
        """Wall and CPU time of the last rounds. Those before them warmed up."""
        timed = self.readings[-2 * rounds :]
        wall_ns, cpu_ns, waits = (
            sum(timed[end][column] - timed[end - 1][column] for end in range(1, len(timed), 2)) for column in range(3)
        )
        # A test that never waited can only have lost the rest of its wall time to other programs.
        return wall_ns if waits else min(wall_ns, cpu_ns), cpu_ns


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def fix_iterations(fixture: BenchmarkFixture, iterations: int) -> None:
    def calibrate(runner: Callable[[range], float]) -> tuple[float, int, range]:
        runner(range(max(1, iterations // 10)))
        return 1.0, iterations, range(iterations)

    fixture._calibrate_timer = calibrate
    fixture._min_rounds, fixture._max_time, fixture._warmup, fixture._precision = 1, 0.0, False, None


def benchmark_fixture(item: pytest.Item) -> BenchmarkFixture | None:
    return getattr(item, "funcargs", {}).get("benchmark")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # The test suite's usual settings often switch benchmarks off, write files, trace every line or start workers.
    settings = {
        "benchmark_skip": False,
        "benchmark_disable": False,
        "benchmark_json": None,
        "benchmark_save": None,
        "benchmark_autosave": None,
        "benchmark_compare": [],
        "benchmark_compare_fail": None,
        "benchmark_histogram": [],
        "benchmark_cprofile": None,
        "dist": "no",
        "tx": [],
        "maxfail": 0,
    }
    for name, value in settings.items():
        setattr(config.option, name, value)


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if ITERATIONS is None or not collection_path.is_file() or collection_path.name == "__init__.py":
        return None
    wanted = {config.rootpath / test.partition("::")[0] for test in ITERATIONS}
    return None if collection_path in wanted else True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    found = {item.nodeid: item for item in items if "benchmark" in getattr(item, "fixturenames", ())}
    if ITERATIONS is None:
        for test in found:
            report(test=test, outcome="listed")
    items[:] = [found[test] for test in ITERATIONS or () if test in found]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    fixture = benchmark_fixture(item)
    if ITERATIONS is None or fixture is None:
        yield
        return
    timer = fixture._timer = Timer(list(ITERATIONS).index(item.nodeid))
    fix_iterations(fixture, ITERATIONS[item.nodeid])
    yield
    if sampler:
        sampler.switch_off()
    if PLAN["clock_log"]:
        readings = (struct.pack("=qq", wall_ns, cpu_ns) for wall_ns, cpu_ns, _ in timer.readings)
        Path(PLAN["clock_log"]).write_bytes(b"".join(readings))
    rounds = len(fixture.stats.stats.data) if fixture.stats else 0
    if rounds:
        wall_ns, cpu_ns = timer.totals(rounds)
        iterations = rounds * fixture.stats.iterations
        report(test=item.nodeid, outcome="measured", iterations=iterations, wall_ns=wall_ns, cpu_ns=cpu_ns)
    else:
        report(test=item.nodeid, outcome="skipped", reason="it does not call its benchmark fixture")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    made = (yield).get_result()
    if call.excinfo and not made.passed:
        report(test=item.nodeid, outcome=made.outcome, reason=call.excinfo.exconly())


def pytest_sessionfinish(session: pytest.Session) -> None:
    meeting.arrive(len(ITERATIONS or ()))
    reason = foreign_import()
    for item in session.items if reason else ():
        report(test=item.nodeid, outcome="failed", reason=reason)
    # The report says which tests failed.
    if session.exitstatus in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.OK
