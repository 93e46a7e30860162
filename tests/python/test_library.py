import os
import signal
import sqlite3
import subprocess
import sys
import threading
from datetime import datetime, timezone
from pathlib import Path

import pandas as pd
import pipa_db
import polars
import pytest
from conftest import GRID, command

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


def rows(frame):
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in frame.itertuples(index=False)]


def test_parameters_keep_their_types_and_stay_text(db):
    found = db.query("select :a, :b, :c, :d, :e", a="007", b=7, c=-0.5, d=None, e="'; drop table x; -- :a")
    assert rows(found) == [("007", 7, -0.5, None, "'; drop table x; -- :a")]
    assert list(db.query("select run from runs where run in (:runs) order by 1", runs=["old1", "new2"]).run) == [
        "new2",
        "old1",
    ]
    assert (
        len(
            db.query("select run from runs where ingested_at > :since", since=datetime(2020, 1, 1, tzinfo=timezone.utc))
        )
        == 6
    )
    assert rows(db.query("hot-functions", run="side=new", limit=1)[["function", "self_weight"]]) == [("sort", 90_000)]


def test_columns_have_their_true_types_even_without_values(db):
    for condition in ["true", "false"]:
        runs = polars.from_pandas(
            db.query(f"select run, partial, duration_ns, ingested_at from runs where {condition}")
        )
        assert runs.dtypes == [polars.String, polars.Int64, polars.Int64, polars.Datetime("us", "UTC")]
    mixed = db.query("select * from (values (null, 1, 1), (9007199254740993, 0.5, 'a'))")
    assert rows(mixed) == [(None, 1.0, "1"), (9007199254740993, 0.5, "a")]
    assert rows(db.query("select 1 as a, 'b' as a")) == [(1, "b")]


@pytest.mark.parametrize(
    "sql",
    [
        "select * from samples",
        "SELECT weight, Function FROM samples WHERE run = 'it''s';",
        "select time_ns, run from samples where run in ('old1', 'it''s') limit 9",
        "select * from samples where run = 'none'",
        "select run, run from samples limit 0",
        "select * from samples where weight > 600",
    ],
)
def test_samples_are_those_that_sqlite_gives(db, sql):
    db.ingest(GRID / "grid.data", run="it's")
    expected = sqlite3.connect("pipa.db").execute(sql)
    found = db.query(sql)
    assert list(found.columns) == [column[0] for column in expected.description]
    assert sorted(rows(found), key=repr) == sorted(expected, key=repr)


def test_a_diff_has_its_rows_and_its_verdict(db):
    diff = db.diff("side=old", "side=new")
    assert rows(diff[["function", "verdict", "delta"]])[0] == ("parse", "slower", 10_000.0)
    assert diff["delta"].dtype == "double[pyarrow]"
    assert diff.verdicts["delta_pct"][0] == pytest.approx(100 * 10_000 / 40_507, abs=0.1)
    assert diff.summary.startswith("Slower")
    assert "<b>" not in diff._repr_html_()
    assert type(diff.head()) is pd.DataFrame


def test_history_epm_and_counters(db):
    assert rows(db.history("parse")[["commit_sha", "weight"]]) == [("old", 10_000.0), ("new", 20_000.0)]
    db.ingest(GRID / "grid.data", run="grid", source_dirs=GRID)
    epm = db.epm(function="sum_by_columns")
    assert set(epm["function"]) == {"sum_by_columns"}
    assert epm["address"].is_monotonic_increasing
    assert epm["weight"].sum() == db.functions().to_pandas()["self_weight"][0]
    Path("stat.csv").write_text("3000,,cycles,1000,100.00,,\n1500,,instructions,1000,100.00,,\n")
    db.ingest("stat.csv", into="grid")
    assert db.counters("grid").set_index("counter")["value"]["cpi"] == 2


def test_function_tables_are_sets_that_keep_their_weights(db):
    a, b = db.functions("side=old"), db.functions("side=new")
    names = [{function for _, function in table} for table in (a & b, a - b, a ^ b)]
    assert names == [{"main", "parse", "sort", "<b>$x$"}, {"log"}, {"log", "emit"}]
    assert (len(a | b), a & b <= a, a <= b, a | b > a, a == b, a == db.functions("old0")) == (
        6,
        True,
        False,
        True,
        False,
        True,
    )
    assert "log" in a
    parse = (a & b).to_pandas().set_index("function").loc["parse"]
    assert (parse["self_weight"], parse["self_weight[side=new]"]) == (10_000, 20_000)


def test_exports_and_flame_graphs(db):
    assert db.export("out.folded", format="folded", runs="old1") == ["old1"]
    assert "main;parse 10000" in Path("out.folded").read_text().splitlines()
    graph = db.flamegraph("new1", base="old1")
    assert "parse" in graph.svg
    assert "<b>" not in graph.svg
    assert "<svg" not in graph._repr_html_()


def test_a_dataset_answers_alike_or_the_build_says_that_it_cannot(db):
    if "needs the datafusion feature" in command("export", "--format", "parquet", "-o", "set").stderr:
        with pytest.raises(pipa_db.OpenError, match="datafusion"):
            pipa_db.open(".")
        return
    dataset = pipa_db.open("set")
    for call in [
        lambda it: it.query("select function, self_weight from function_nodes where run = :run order by 1", run="old1"),
        lambda it: it.diff("side=old", "side=new"),
        lambda it: it.history("parse"),
        lambda it: it.functions("old1").to_pandas(),
    ]:
        assert rows(call(dataset)) == rows(call(db))


def test_a_doubt_about_a_profile_is_a_warning(db):
    Path("torn.folded").write_text("main;parse 3\n" * 50 + "no count\n")
    with pytest.warns(pipa_db.PipaWarning, match="rejected_line"):
        db.ingest("torn.folded")


def test_errors_have_types(db):
    Path("junk").write_bytes(b"\0\1" * 100)
    for error, cause, call in [
        (pipa_db.OpenError, "not a pipa-db database", lambda: pipa_db.open("junk")),
        (pipa_db.IngestError, "junk", lambda: db.ingest("junk")),
        (pipa_db.NoSuchRunError, "nwe1", lambda: db.diff("old1", "nwe1")),
        (pipa_db.QueryError, "did you mean weight", lambda: db.query("select wieght from samples")),
        (pipa_db.QueryError, "read-only", lambda: db.query("delete from _runs")),
        (pipa_db.QueryError, ":run", lambda: db.query("select :run")),
        (pipa_db.QueryError, "no parameter rnu", lambda: db.query("select :run", run=1, rnu=2)),
        (pipa_db.ExportError, "folder", lambda: db.export("none/out", format="folded")),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_ctrl_c_stops_a_query_and_a_waiting_ingest(db):
    # A job in the background starts with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    hold = "import sqlite3; db = sqlite3.connect('pipa.db'); db.execute('begin immediate'); input('locked')"
    rival = subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert rival.stdout.read(6) == b"locked"
    for call in [lambda: db.query(ENDLESS), lambda: db.ingest("run.folded", run="late")]:
        # The timer is Python code, so it runs only if the call has released the GIL.
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    rival.communicate(b"\n")
    assert len(db.runs()) == 6
    assert db.ingest("run.folded", run="late") == ["late"]
