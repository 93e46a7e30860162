import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from conftest import GRID, PROJECT, command
from nbclient import NotebookClient

UNPACKED = Path(os.environ["PIPA_TEST_UNPACKED"])


@pytest.mark.parametrize("program", ["pipa-db", UNPACKED / "bin/pipa-db"])
def test_the_command_does_the_main_job(program, tmp_path):
    database = ["--db", tmp_path / "pipa.db"]
    assert command("ingest", GRID / "grid.data", *database, program=program).returncode == 0
    hottest = command("query", "hot-lines", "-p", "limit=1", "--format", "csv", *database, program=program)
    assert "sum_by_columns" in hottest.stdout
    refused = command("top", "none", *database, program=program)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)


def test_the_tarball_has_man_pages_and_completions():
    assert "ingest" in (UNPACKED / "share/man/man1/pipa-db-ingest.1").read_text()
    assert "ingest" in (UNPACKED / "share/bash-completion/completions/pipa-db").read_text()


def test_the_command_does_not_load_pandas():
    subprocess.run(
        [sys.executable, "-c", "import sys, pipa_db.__main__; assert 'pandas' not in sys.modules"], check=True
    )


def test_the_notebook_runs_and_shows_a_flame_graph_and_a_diff():
    notebook = nbformat.read(PROJECT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": PROJECT / "examples"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "<iframe" in shown
    assert "Slower" in shown
