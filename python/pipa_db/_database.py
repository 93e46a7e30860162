"""A database or dataset, and the calls on it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timezone
from typing import TYPE_CHECKING, Literal, TypeAlias, cast

import pandas as pd

from pipa_db import _options
from pipa_db._display import Bisection, Diff, FlameGraph
from pipa_db._frames import to_frame
from pipa_db._functions import FunctionTable
from pipa_db._native import Handle
from pipa_db._options import Filters, Level, Limits, MeasureOptions, Path, Recorder
from pipa_db._workers import HandleInWorker
from pipa_db.errors import PipaWarning, QueryError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from pipa_db._native import Compared

Scalar: TypeAlias = int | float | str | date | None
Format: TypeAlias = Literal["parquet", "postgres", "csv", "pprof", "folded", "dot", "gcda", "lcov"]


class Database:
    """A pipa-db file, or a Parquet dataset. It holds nothing open between calls, and threads may share it.

    Where a call takes a run, that is a name or a selector such as `commit=HEAD`. Several runs are repeats, and `None`
    is the latest. Keywords mean what the command's flags do.
    """

    def __init__(self, path: Path = "pipa.db") -> None:
        self._place: str = os.path.expanduser(path)
        is_dataset = "://" in self._place or os.path.isdir(self._place)
        self._handle: Handle = Handle(self._place, True) if is_dataset else cast(Handle, HandleInWorker(self._place))

    def __repr__(self) -> str:
        return f"pipa_db.open({self._place!r})"

    def ingest(
        self,
        profile: Path = "perf.data",
        *,
        run: str | None = None,
        commit: str | None = None,
        branch: str | None = None,
        benchmark: str | None = None,
        host: str | None = None,
        labels: Mapping[str, object] | None = None,
        replace: bool = False,
        into: str | None = None,
        debug_dirs: Path | Iterable[Path] = (),
        source_dirs: Path | Iterable[Path] = (),
        no_source: bool = False,
    ) -> list[str]:
        """Stores a profile or counters of any known format, and returns the names of its runs."""
        options = {
            "run": run,
            "commit": commit,
            "branch": branch,
            "benchmark": benchmark,
            "host": host,
            "labels": _options.pairs(labels),
            "replace": replace,
            "into": into,
            "debug_dirs": _options.listed(debug_dirs),
            "source_dirs": _options.listed(source_dirs),
            "no_source": no_source,
        }
        runs, cautions = self._handle.ingest(os.path.expanduser(profile), options)
        _warn(cautions)
        return runs

    def record(
        self,
        command: str | Sequence[Path],
        *,
        repeat: int = 1,
        recorder: Recorder = "auto",
        flags: str | Sequence[str] = (),
        output: Path | None = None,
        run: str | None = None,
        commit: str | None = None,
        branch: str | None = None,
        benchmark: str | None = None,
        host: str | None = None,
        labels: Mapping[str, object] | None = None,
        replace: bool = False,
        debug_dirs: Path | Iterable[Path] = (),
        source_dirs: Path | Iterable[Path] = (),
        no_source: bool = False,
    ) -> list[str]:
        """Profiles a program, and returns the names of its runs. `flags` are those of `perf record`, such as `-F 999`.

        A command in one string is split into words as a shell would, but no shell runs it.
        """
        options = {
            "repeat": repeat,
            "recorder": recorder,
            "flags": _options.words(flags),
            "output": None if output is None else os.path.expanduser(output),
            "run": run,
            "commit": commit,
            "branch": branch,
            "benchmark": benchmark,
            "host": host,
            "labels": _options.pairs(labels),
            "replace": replace,
            "into": None,
            "debug_dirs": _options.listed(debug_dirs),
            "source_dirs": _options.listed(source_dirs),
            "no_source": no_source,
        }
        runs, cautions = self._handle.record(_options.words(command), options)
        _warn(cautions)
        return runs

    def query(self, sql: str, /, **parameters: Scalar | Iterable[Scalar]) -> pd.DataFrame:
        """Runs a read-only statement or a named query. A keyword fills its `:name`, and a list suits `IN (:name)`."""
        values: list[tuple[str, int | float | str | None]] = []
        for name, given in parameters.items():
            if isinstance(given, bytes):
                raise TypeError(f"{name} is bytes: give text, a number or a date")
            listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            if not listed:
                raise QueryError(f"{name} is an empty list")
            values += [(name, _as_stored(value)) for value in listed]
        return to_frame(self._handle.query(sql, values))

    def runs(self) -> pd.DataFrame:
        """The rows of `runs`, oldest first."""
        return self.query("select * from runs order by ingested_at, run")

    def diff(
        self,
        base: str,
        head: str,
        *,
        by: Level = "function",
        event: str | None = None,
        total: bool = False,
        normalize: bool | str = False,
        fail_above: Limits = None,
        filters: Filters = None,
    ) -> Diff:
        """What got slower or faster. `normalize` is `True` for shares of each run, or a label to divide by."""
        options = _options.comparing(by, event, total, normalize, fail_above)
        compared, cautions = self._handle.diff(base, head, options, _options.filter_flags(filters))
        _warn(cautions)
        return _to_diff(compared)

    def ab(self, base: str, head: str, command: str | Sequence[Path] = (), **options: "Unpack[MeasureOptions]") -> Diff:
        """Builds two revisions, measures a command on both, and stores the comparison. `.` is the working tree.

        A command in one string is split into words as a shell would. Without one, it runs what `pipa.toml` lists.
        A gate that does not pass raises nothing: look at the result's `gate`.
        """
        compared, cautions = self._handle.ab(base, head, _options.words(command), _options.measuring(options))
        _warn(cautions)
        return _to_diff(compared)

    def ab_commands(self, base: str, head: str, **options: "Unpack[MeasureOptions]") -> Diff:
        """The same for two shell commands, which need no repository."""
        compared, cautions = self._handle.ab(base, head, None, _options.measuring(options))
        _warn(cautions)
        return _to_diff(compared)

    def bisect(
        self, good: str, bad: str, command: str | Sequence[Path] = (), **options: "Unpack[MeasureOptions]"
    ) -> Bisection:
        """Finds the commit between two revisions that made a command slower."""
        commits, culprit, undecided, compared, cautions = self._handle.bisect(
            good, bad, _options.words(command), _options.measuring(options)
        )
        _warn(cautions)
        return Bisection(culprit, undecided, to_frame(commits), _to_diff(compared))

    def history(
        self,
        function: str | None = None,
        *,
        runs: str | None = None,
        by: Literal["function", "counter"] | None = None,
        event: str | None = None,
        total: bool = False,
        normalize: bool | str = False,
    ) -> pd.DataFrame:
        """A function's or counter's cost at each commit or, without one, the steps of all."""
        rows, cautions = self._handle.history(function, runs, _options.comparing(by, event, total, normalize))
        _warn(cautions)
        return to_frame(rows)

    def functions(self, run: str | None = None, *, event: str | None = None, filters: Filters = None) -> FunctionTable:
        """The functions that the run met, as a set. Weights are means over the repeats."""
        return FunctionTable._of_run(
            self._handle.functions(run, event, _options.filter_flags(filters)),
            " ".join(filter(None, [run or "latest", event])),
        )

    def epm(
        self, run: str | None = None, *, function: str | None = None, event: str | None = None, filters: Filters = None
    ) -> pd.DataFrame:
        """A row for each instruction, in the order of their addresses."""
        return to_frame(self._handle.epm(run, event, function, _options.filter_flags(filters)))

    def counters(self, run: str | None = None) -> pd.DataFrame:
        """The run's metrics, its counters' totals, and findings. The relation `counters` has each interval."""
        return to_frame(self._handle.counters(run))

    def flamegraph(
        self, run: str | None = None, *, base: str | None = None, event: str | None = None, filters: Filters = None
    ) -> FlameGraph:
        """With `base`, each box is coloured by its change since then."""
        svg, cautions = self._handle.flamegraph(run, event, base, _options.filter_flags(filters))
        _warn(cautions)
        return FlameGraph(svg)

    def export(
        self,
        output: Path,
        *,
        format: Format,
        runs: str | Iterable[str] = (),
        event: str | None = None,
        replace: bool = False,
        schema: str | None = None,
        samples: bool = False,
        source_files: bool = False,
        filters: Filters = None,
    ) -> list[str]:
        """Writes to a file, a folder or a URL, and returns the names of the runs."""
        options = {
            "runs": _options.listed(runs),
            "event": event,
            "replace": replace,
            "schema": schema,
            "samples": samples,
            "source_files": source_files,
        }
        return self._handle.export(format, os.path.expanduser(output), options, _options.filter_flags(filters))


def open(path: Path | None = None) -> Database:
    """Opens a database, which is made if it is not there; or a dataset, which is a folder or at `s3://`.

    The default is `$PIPA_DB`, or else `pipa.db`.
    """
    return Database(path or os.environ.get("PIPA_DB") or "pipa.db")


def _as_stored(value: Scalar) -> int | float | str | None:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        value = value.to_pydatetime()
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else value


def _to_diff(compared: "Compared") -> Diff:
    rows, verdicts, metrics, causes, summary, gate, gate_reason = compared
    diff = Diff(to_frame(rows))
    diff.summary, diff.verdicts, diff.metrics = summary, to_frame(verdicts), to_frame(metrics)
    diff.causes = to_frame(causes)
    diff.gate, diff.gate_reason = gate, gate_reason
    return diff


def _warn(cautions: list[str]) -> None:
    for caution in cautions:
        warnings.warn(caution, PipaWarning, stacklevel=3)
