"""The library beside Python's own sqlite3, on one file in one program."""

import enum
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pipa_db
import pytest

TRY_TO_WRITE = "import sqlite3; sqlite3.connect('pipa.db', timeout=0).execute('begin exclusive')"
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n, runs"


def is_locked():
    rival = subprocess.run([sys.executable, "-c", TRY_TO_WRITE], capture_output=True, text=True, check=False)
    assert rival.returncode == 0 or "database is locked" in rival.stderr
    return rival.returncode != 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_cursor_keeps_its_lock_through_every_kind_of_call(db):
    with closing(sqlite3.connect("pipa.db")) as connection:
        cursor = connection.execute("select * from function_nodes")
        cursor.fetchone()
        for call in [
            db.runs,
            lambda: pipa_db.open("pipa.db"),
            lambda: db.export("out.folded", format="folded"),
            lambda: pipa_db.open("pool.db").ingest("pipa.db"),
        ]:
            call()
            assert is_locked()
        cursor.close()
    assert not is_locked()


def test_an_ingest_waits_for_a_cursor_and_keeps_its_lock_when_another_connection_closes(db):
    connection = sqlite3.connect("pipa.db")
    cursor = connection.execute("select run from runs")
    first = cursor.fetchone()
    ingest = threading.Thread(target=db.ingest, args=["run.folded"], kwargs={"run": "late"})
    with pytest.warns(pipa_db.PipaWarning, match="locked by a connection of this program") as caught:  # noqa: PT031
        ingest.start()
        wait_until(lambda: len(caught) > 0)
    assert len([first, *cursor]) == 6
    connection.close()
    ingest.join()
    assert len(db.runs()) == 7


def test_no_acknowledged_ingest_is_lost_beside_a_busy_reader(db):
    is_done, counts = threading.Event(), []

    def read():
        while not is_done.is_set():
            with closing(sqlite3.connect("pipa.db", timeout=60)) as connection:
                counts.append(
                    connection.execute(
                        "select count(*), count(weight) from runs left join events using (run)"
                    ).fetchone()
                )

    reader = threading.Thread(target=read)
    reader.start()
    try:
        stored = [db.ingest("run.folded", run=f"more{number}") for number in range(25)]
    finally:
        is_done.set()
        reader.join()
    assert len(db.runs()) == 6 + len(stored)
    assert counts == sorted(counts)
    assert all(runs == events for runs, events in counts)


def test_a_killed_program_leaves_no_query_running(db):
    program = subprocess.Popen([sys.executable, "-c", f"import pipa_db; pipa_db.open('pipa.db').query({ENDLESS!r})"])
    try:
        wait_until(lambda: is_locked() and is_locked())
    finally:
        program.kill()
        program.wait()
    wait_until(lambda: not is_locked())


def count_runs(path):
    return len(pipa_db.open(path).runs())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_works_on_its_own(db):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(count_runs, ["pipa.db"] * 4) == [6] * 4
    assert len(db.runs()) == 6


def test_a_call_sees_the_programs_present_folder_and_takes_its_own_types(db):
    class Name(str, enum.Enum):
        MOVED = "moved"

    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    Path("here.folded").write_text("main 3\n")
    assert db.ingest(Path("here.folded"), run=Name.MOVED) == ["moved"]
    assert db.query("select weight from events where run = :run", run=Name.MOVED).weight[0] == 3


def test_a_large_result_outlives_its_call_and_keeps_no_file_open(db):
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000) select i from n"
    before = len(os.listdir("/proc/self/fd"))
    frames = [db.query(numbers) for _ in range(3)]
    assert len(os.listdir("/proc/self/fd")) <= before
    assert [frame.i.sum() for frame in frames] == [200_000 * 200_001 // 2] * 3
