"""The keywords of the calls, in the form that the extension module takes."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
Level: TypeAlias = Literal["function", "inline", "line", "instruction", "module", "edge", "counter"]
Recorder: TypeAlias = Literal["auto", "events", "ptrace", "perf"]
Limits: TypeAlias = float | Mapping[str, float] | None
"""A percentage for CPU and wall time, or one for each metric. The key `time` stands for those two."""
Filters: TypeAlias = Mapping[str, str | int | Iterable[str | int]] | None
"""The command's filters by their names, as in `{"focus": "parse", "exclude_tid": [7, 8], "own": True}`."""


class MeasureOptions(TypedDict, total=False):
    """The keywords of `ab` and `bisect`. Each means what the command's flag does."""

    build: str | None
    rebuild: bool
    as_built: bool
    confirm: bool
    fail_above: Limits
    max_time: float | timedelta | None
    """A number is seconds."""
    solo: bool
    harness: str | None
    filter: str | None
    from_head: Path | Iterable[Path]
    recorder: Recorder | None
    by: Level | None
    save: str | None
    replace: bool
    benchmark: str | None
    branch: str | None
    host: str | None
    labels: Mapping[str, object] | None
    no_source: bool
    input: Path | None
    """A file that each run gets as its standard input."""
    folder: Path | None
    """The folder to work from, in place of the current one."""


def measuring(given: MeasureOptions) -> dict[str, object]:
    if unknown := sorted(given.keys() - MeasureOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    time = given.get("max_time")
    return {
        **{name: False if kind is bool else None for name, kind in MeasureOptions.__annotations__.items()},
        **given,
        "fail_above": limits(given.get("fail_above")),
        "max_time": time.total_seconds() if isinstance(time, timedelta) else time,
        "from_head": listed(given.get("from_head", ())),
        "labels": pairs(given.get("labels")),
    }


def comparing(
    by: str | None, event: str | None, total: bool, normalize: bool | str, fail_above: Limits = None
) -> dict[str, object]:
    label = "" if normalize is True else normalize or None
    return {"by": by, "event": event, "total": total, "normalize": label, "fail_above": limits(fail_above)}


def limits(given: Limits) -> list[tuple[str | None, float]]:
    if isinstance(given, Mapping):
        return [(None if metric == "time" else metric, pct) for metric, pct in given.items()]
    return [] if given is None else [(None, given)]


def filter_flags(given: Filters) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, values in (given or {}).items()
        for value in (values if isinstance(values, Iterable) and not isinstance(values, str) else [values])
        if value is not False
    ]


def words(given: str | Sequence[Path]) -> list[str]:
    return shlex.split(given) if isinstance(given, str) else [os.fspath(word) for word in given]


def pairs(labels: Mapping[str, object] | None) -> list[tuple[str, str]]:
    return [(key, str(value)) for key, value in (labels or {}).items()]


def listed(given: Path | Iterable[Path]) -> list[Path]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)
