"""CPU profiles as SQL tables and DataFrames.

>>> db = pipa_db.open("pipa.db")
>>> db.ingest("perf.data", run="new")
>>> db.diff("old", "new", by="line")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pipa_db._native import __version__
from pipa_db.errors import (
    Error,
    ExportError,
    IngestError,
    MeasureError,
    NoSuchRunError,
    OpenError,
    PipaWarning,
    QueryError,
    RecordError,
)

if TYPE_CHECKING:
    from pipa_db._database import Database, open
    from pipa_db._display import Bisection, Diff, FlameGraph
    from pipa_db._functions import FunctionTable

__all__ = [
    "Bisection",
    "Database",
    "Diff",
    "Error",
    "ExportError",
    "FlameGraph",
    "FunctionTable",
    "IngestError",
    "MeasureError",
    "NoSuchRunError",
    "OpenError",
    "PipaWarning",
    "QueryError",
    "RecordError",
    "__version__",
    "open",
]

if not TYPE_CHECKING:
    # The command starts through this package too, and must not wait for pandas to load.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("pipa_db._database"), name)

    def __dir__() -> list[str]:
        return __all__
