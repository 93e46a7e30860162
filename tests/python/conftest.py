import subprocess
from pathlib import Path

import pipa_db
import pytest

PROJECT = Path(__file__).parents[2]
GRID = PROJECT / "examples/grid"


def command(*words, program="pipa-db"):
    return subprocess.run([program, *map(str, words)], capture_output=True, text=True, check=False)


@pytest.fixture
def db(tmp_path, monkeypatch):
    """Three repeats of two commits. In `new`, parse costs twice as much, and emit took the place of log."""
    monkeypatch.chdir(tmp_path)
    database = pipa_db.open("pipa.db")
    for commit, parse, last in [("old", 10_000, "log"), ("new", 20_000, "emit")]:
        for repeat in range(3):
            text = f"main;parse {parse + repeat - 1}\nmain;sort 30000\nmain;{last} 500\nmain;<b>$x$ 7\n"
            Path("run.folded").write_text(text)
            database.ingest("run.folded", run=f"{commit}{repeat}", commit=commit, labels={"side": commit, "n": repeat})
    return database
