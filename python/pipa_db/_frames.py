"""From the library's rows to a DataFrame, by way of Arrow."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from pipa_db._native import Rows, time_columns

_TIME_COLUMNS: frozenset[str] = frozenset(time_columns())


def to_frame(rows: Rows) -> pd.DataFrame:
    """Its columns are Arrow's, so a column of integers stays one where it has NULLs."""
    table = pa.table(rows)
    columns = [_typed(name, column) for name, column in zip(table.column_names, table.columns, strict=True)]
    # pyarrow would give all columns of one name the type of the last.
    frame: pd.DataFrame = pa.table(columns, names=[str(at) for at in range(len(columns))]).to_pandas(
        types_mapper=pd.ArrowDtype
    )
    frame.columns = pd.Index(table.column_names)
    return frame


def _typed(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if name in _TIME_COLUMNS and pa.types.is_large_string(column.type):
        # A query may give any text that name.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", tz="UTC"))
    return column
