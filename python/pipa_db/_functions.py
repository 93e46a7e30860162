"""Set algebra on the functions that runs met."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from pipa_db._native import Rows

_Key = tuple[str, str]


@dataclass(frozen=True)
class _Function:
    module: str
    function: str
    name: str | None
    decl_file: str | None
    self_samples: int | None
    self_weight: float | None
    total_weight: float | None
    self_weights: dict[str, float | None]
    """By the run or selector that met it."""

    def declaration(self) -> tuple[str, str | None, str | None]:
        return self.module, self.name, self.decl_file


class FunctionTable:
    """A set of functions, each a module and a name, with their weights.

    It has `&`, `|`, `-`, `^`, the comparisons, `len` and `in`, as a set has. A result keeps the weights of the left
    operand, or of the right where only that has the function.
    """

    def __init__(self, functions: list[_Function], sources: list[str]) -> None:
        self._functions: dict[_Key, _Function] = {(it.module, it.function): it for it in functions}
        self._sources: list[str] = sources

    @classmethod
    def _of_run(cls, rows: Rows, source: str) -> FunctionTable:
        found = pa.table(rows).to_pylist()
        return cls([_Function(**row, self_weights={source: row["self_weight"]}) for row in found], [source])

    def _counterparts(self, other: FunctionTable) -> dict[_Key, _Key]:
        # A function gets its file appended when it has a namesake, which may be so on one side only.
        unmatched = {
            it.declaration(): key for key, it in other._functions.items() if it.decl_file and key not in self._functions
        }
        pairs: dict[_Key, _Key] = {}
        for key, own in self._functions.items():
            theirs = key if key in other._functions else unmatched.pop(own.declaration(), None)
            if theirs is not None:
                pairs[key] = theirs
        return pairs

    def _combine(self, other: FunctionTable, *, left: bool, both: bool, right: bool) -> FunctionTable:
        if not isinstance(other, FunctionTable):
            raise TypeError(f"a FunctionTable combines with another, not with {type(other).__name__}")
        pairs = self._counterparts(other)
        shared = set(pairs.values())
        kept = [
            replace(it, self_weights=other._functions[pairs[key]].self_weights | it.self_weights)
            if key in pairs
            else it
            for key, it in self._functions.items()
            if (both if key in pairs else left)
        ]
        kept += [it for key, it in other._functions.items() if right and key not in shared]
        return FunctionTable(kept, list(dict.fromkeys(self._sources + other._sources)))

    def __and__(self, other: FunctionTable) -> FunctionTable:
        return self._combine(other, left=False, both=True, right=False)

    def __or__(self, other: FunctionTable) -> FunctionTable:
        return self._combine(other, left=True, both=True, right=True)

    def __sub__(self, other: FunctionTable) -> FunctionTable:
        return self._combine(other, left=True, both=False, right=False)

    def __xor__(self, other: FunctionTable) -> FunctionTable:
        return self._combine(other, left=True, both=False, right=True)

    def __le__(self, other: FunctionTable) -> bool:
        return not self - other

    def __lt__(self, other: FunctionTable) -> bool:
        return self <= other and len(self) < len(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionTable) and not self ^ other

    def __len__(self) -> int:
        return len(self._functions)

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._functions)

    def __contains__(self, wanted: object) -> bool:
        """Takes a module and a function, or a function of any module."""
        return any(function == wanted for _, function in self) if isinstance(wanted, str) else wanted in self._functions

    def to_pandas(self) -> pd.DataFrame:
        """A table that comes from several runs also has a column `self_weight[RUN]` for each."""
        functions = self._functions.values()
        types = {
            "module": pa.large_string(),
            "function": pa.large_string(),
            "self_samples": pa.int64(),
            "self_weight": pa.float64(),
            "total_weight": pa.float64(),
        }
        columns = {name: pa.array([getattr(it, name) for it in functions], kind) for name, kind in types.items()}
        for source in self._sources if len(self._sources) > 1 else []:
            columns[f"self_weight[{source}]"] = pa.array(
                [it.self_weights.get(source) for it in functions], pa.float64()
            )
        frame: pd.DataFrame = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def __repr__(self) -> str:
        return repr(self.to_pandas())

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=20, show_dimensions=True)
