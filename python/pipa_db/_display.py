"""Results that show as more than a table in Jupyter."""

import re
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path

import pandas as pd

_ROWS_SHOWN = 15
_COLUMNS_SHOWN = (
    "caller",
    "function",
    "head_line",
    "source",
    "mnemonic",
    "operands",
    "status",
    "verdict",
    "base_weight",
    "head_weight",
    "delta_pct",
)


class Diff(pd.DataFrame):
    """The rows of `pipa-db diff`, and its verdict. What is derived from it is a plain DataFrame."""

    _metadata = ["summary", "verdicts", "metrics", "causes", "gate", "gate_reason"]  # noqa: RUF012 (pandas declares it so)

    summary: str
    """The verdict, its bounds and its cause, in words."""
    verdicts: pd.DataFrame
    """The same as a row for each benchmark, with the columns of `comparisons`."""
    metrics: pd.DataFrame
    """A row for each benchmark and metric, with the columns of `comparison_metrics`."""
    causes: pd.DataFrame
    """The hunks that may be the cause, with the columns of `comparison_causes`."""
    gate: str | None
    """`passed`, `failed` or `undecided`; `None` without `fail_above`."""
    gate_reason: str | None
    """Why the gate did not pass, and what would decide it."""

    def _repr_html_(self) -> str:
        has_functions = "function" in self and self["function"].notna().any()
        columns = [name for name in _COLUMNS_SHOWN if name in self] if has_functions else list(self.columns)
        # Jupyter would typeset what stands between dollar signs.
        plain = "tex2jax_ignore mathjax_ignore"
        rows = self[columns].head(_ROWS_SHOWN).to_html(index=False, na_rep="", float_format="{:,.1f}".format)
        counts = f"{min(len(self), _ROWS_SHOWN)} of {len(self)} rows, {len(columns)} of {len(self.columns)} columns"
        return f'<div class="{plain}"><pre>{escape(self.summary)}</pre>{rows}<p>{counts}</p></div>'


@dataclass(frozen=True)
class Bisection:
    """What `bisect` found."""

    culprit: str | None
    """The commit that made the program slower. `None` if it is not slower, or if that is undecided."""
    undecided: str | None
    """Why it cannot be told whether there is a culprit, or which it is."""
    commits: pd.DataFrame = field(repr=False)
    """A row for each commit that was measured."""
    diff: Diff = field(repr=False)
    """The culprit against the commit before it or, if there is none, the two ends."""


@dataclass(frozen=True)
class FlameGraph:
    """A picture that zooms and searches."""

    svg: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg[self.svg.index("<svg") :]

    def _repr_html_(self) -> str:
        # Its script runs only in a document of its own.
        height = re.search(r'<svg[^>]* height="(\d+)', self.svg)
        page = escape(f'<body style="margin:0">{self._repr_svg_()}</body>')
        style = f"width:100%;height:{int(height[1]) + 10 if height else 600}px;border:0"
        sandbox = "allow-scripts allow-modals"
        return f'<iframe title="Flame graph" sandbox="{sandbox}" style="{style}" srcdoc="{page}"></iframe>'
