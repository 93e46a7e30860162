#!/usr/bin/env python3
"""Writes the dashboard as a file for Superset to import, for one PostgreSQL server."""

import argparse
import json
import uuid
from pathlib import Path
from zipfile import ZipFile

Json = dict[str, object]

PANELS: Path = Path(__file__).parent / "panels"
NUMBERS: set[str] = {"position", "cost", "chained_pct", "delta_pct", "low_pct", "high_pct", "self_pct", "total_pct"}
COLUMNS: dict[str, list[str]] = {
    "benchmarks": ["benchmark", "testbed", "metric", "position", "commit", "subject", "chained_pct"],
    "function-changes": ["benchmark", "testbed", "position", "commit", "subject", "function", "chained_pct"],
    "cost-by-commit": ["benchmark", "testbed", "measure", "position", "commit", "subject", "function", "cost"],
    "regressions": [
        "benchmark",
        "testbed",
        "branch",
        "position",
        "commit",
        "subject",
        "delta_pct",
        "low_pct",
        "high_pct",
        "cause",
        "edited_line",
    ],
    "functions": ["benchmark", "testbed", "module", "function", "self_pct", "total_pct"],
    "lines": ["benchmark", "testbed", "function", "place", "source", "self_pct"],
}


def identity(name: str) -> str:
    """The same each time, so that a second import replaces the first."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"pipa-db/{name}"))


def summed(column: str, label: str) -> Json:
    return {"expressionType": "SQL", "sqlExpression": f"SUM({column})", "label": label, "hasCustomLabel": True}


def table(settings: Json, numbers: list[str]) -> Json:
    # Without `allow_render_html`, Superset would take a template's arguments for markup.
    formats = {name: {"d3NumberFormat": ",.1f"} for name in numbers}
    return {"viz_type": "table", "allow_render_html": False, "row_limit": 100, "column_config": formats} | settings


def ranking(groups: list[str]) -> Json:
    share = summed("self_pct", "own cost, %")
    settings: Json = {"query_mode": "aggregate", "groupby": groups, "metrics": [share], "order_desc": True}
    return table(settings | {"timeseries_limit_metric": share}, ["own cost, %"])


COMMIT: Json = {"expressionType": "SQL", "label": "commit", "sqlExpression": "lpad(position::text, 4) || ' ' || commit"}


def by_commit(column: str, groups: list[str], y_title: str) -> Json:
    return {
        "viz_type": "echarts_timeseries_line",
        "x_axis": COMMIT,
        "x_axis_sort_asc": True,
        "x_axis_title": "Commit, oldest first",
        "x_axis_title_margin": 30,
        "metrics": [summed(column, column)],
        "groupby": ["benchmark", "testbed", *groups],
        "truncate_metric": True,
        "markerEnabled": True,
        "show_legend": True,
        "rich_tooltip": True,
        "y_axis_title": y_title,
        "y_axis_title_margin": 45,
        "y_axis_title_position": "Left",
        "row_limit": 50000,
    }


# Each panel's title and settings, in rows.
CHARTS: list[dict[str, tuple[str, Json]]] = [
    {"benchmarks": ("Change since the first commit", by_commit("chained_pct", ["metric"], "Chained change, %"))},
    {
        "function-changes": ("Change of each function", by_commit("chained_pct", ["function"], "Chained change, %")),
        "cost-by-commit": ("Cost by commit", by_commit("cost", ["measure"], "Chained cost of a run")),
    },
    {
        "regressions": (
            "Latest regressions",
            table(
                {
                    "query_mode": "raw",
                    "all_columns": [name for name in COLUMNS["regressions"] if name != "position"],
                    "order_by_cols": [json.dumps(["position", False])],
                    "show_cell_bars": False,
                },
                ["delta_pct", "low_pct", "high_pct"],
            ),
        )
    },
    {
        "functions": ("Functions at the latest commit (click one)", ranking(["benchmark", "testbed", "function"])),
        "lines": ("Their lines", ranking(["benchmark", "testbed", "place", "source"])),
    },
]


def dataset(panel: str, schema: str) -> Json:
    # Superset applies its own filters around the query, so the lines with Grafana's variables go.
    lines = [line for line in (PANELS / f"{panel}.sql").read_text().splitlines() if "${" not in line]
    quoted_schema = '"' + schema.replace('"', '""') + '"'
    return {
        "table_name": f"pipa-db {panel}",
        "uuid": identity(f"dataset/{panel}"),
        "database_uuid": identity("database"),
        "sql": "\n".join(lines).replace(" pipa.", f" {quoted_schema}."),
        "metrics": [],
        "columns": [
            {"column_name": name, "type": "FLOAT" if name in NUMBERS else "TEXT", "groupby": True, "filterable": True}
            for name in COLUMNS[panel]
        ],
    }


def dashboard() -> Json:
    rows = [f"ROW-{number}" for number in range(len(CHARTS))]
    layout: Json = {
        "DASHBOARD_VERSION_KEY": "v2",
        "ROOT_ID": {"type": "ROOT", "id": "ROOT_ID", "children": ["GRID_ID"]},
        "GRID_ID": {"type": "GRID", "id": "GRID_ID", "children": rows, "parents": ["ROOT_ID"]},
    }
    for row, charts, height in zip(rows, CHARTS, [42, 42, 30, 48], strict=True):
        boxes, parents = [f"CHART-{panel}" for panel in charts], ["ROOT_ID", "GRID_ID"]
        background = {"background": "BACKGROUND_TRANSPARENT"}
        layout[row] = {"type": "ROW", "id": row, "children": boxes, "parents": parents, "meta": background}
        for box, panel in zip(boxes, charts, strict=True):
            size = {"width": 12 // len(charts), "height": height}
            meta = size | {"uuid": identity(f"chart/{panel}"), "chartId": list(COLUMNS).index(panel) + 1}
            layout[box] = {"type": "CHART", "id": box, "children": [], "parents": [*parents, row], "meta": meta}
    benchmark = {
        "id": "NATIVE_FILTER-benchmark",
        "type": "NATIVE_FILTER",
        "name": "Benchmark",
        "filterType": "filter_select",
        "targets": [{"datasetUuid": identity("dataset/benchmarks"), "column": {"name": "benchmark"}}],
        # A chart of every benchmark's every commit would be slow to load, and impossible to read.
        "controlValues": {"multiSelect": True, "defaultToFirstItem": True},
        "requiredFirst": True,
        "defaultDataMask": {"extraFormData": {}, "filterState": {}},
        "cascadeParentIds": [],
        "scope": {"rootPath": ["ROOT_ID"], "excluded": []},
    }
    return {
        "dashboard_title": "pipa-db",
        "slug": "pipa-db",
        "uuid": identity("dashboard"),
        "published": True,
        "position": layout,
        "metadata": {"cross_filters_enabled": True, "native_filter_configuration": [benchmark]},
    }


def files(url: str, schema: str) -> dict[str, Json]:
    found: dict[str, Json] = {
        "metadata": {"type": "Dashboard"},
        "databases/pipa-db": {
            "database_name": "pipa-db",
            "uuid": identity("database"),
            "sqlalchemy_uri": url,
            "extra": {},
        },
        "dashboards/pipa-db": dashboard(),
    }
    for panel, (title, settings) in (chart for row in CHARTS for chart in row.items()):
        found[f"datasets/pipa-db/{panel}"] = dataset(panel, schema)
        found[f"charts/{panel}"] = {
            "slice_name": title,
            "uuid": identity(f"chart/{panel}"),
            "dataset_uuid": identity(f"dataset/{panel}"),
            "viz_type": settings["viz_type"],
            "params": settings,
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "url", help="postgresql://USER:XXXXXXXXXX@HOST/DATABASE; for ten Xs, Superset asks for the password"
    )
    parser.add_argument("--schema", default="pipa")
    parser.add_argument("-o", "--output", default="pipa-db-dashboard.zip")
    arguments = parser.parse_args()
    with ZipFile(arguments.output, "w") as archive:
        for name, content in files(arguments.url, arguments.schema).items():
            # JSON is YAML too.
            archive.writestr(f"pipa-db/{name}.yaml", json.dumps(content | {"version": "1.0.0"}, indent=1))


if __name__ == "__main__":
    main()
