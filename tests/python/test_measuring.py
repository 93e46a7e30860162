import subprocess
from pathlib import Path

import pipa_db
import pytest


def test_a_diff_has_a_gate(db):
    gates = [db.diff("commit=old", "commit=new", fail_above=limit).gate for limit in [None, 5, {"time": 50}]]
    assert gates == [None, "failed", "passed"]
    failed = db.diff("commit=old", "commit=new", fail_above=5)
    assert "above the limit of 5%" in failed.gate_reason
    assert (list(failed.verdicts.outcome), list(failed.metrics.limit_pct)) == (["slower"], [5])
    with pytest.raises(ValueError, match="0 or more"):
        db.diff("commit=old", "commit=new", fail_above=-1)


def test_filters_narrow_the_samples(db):
    assert list(db.diff("commit=old", "commit=new", filters={"focus": "parse"}).function) == ["parse"]
    functions = db.functions("commit=new", filters={"focus": ["parse", "sort"], "remove_method": "main"})
    assert set(functions.to_pandas().function) == {"parse", "sort"}
    for own in (True, False):
        assert "parse" in db.functions("commit=new", filters={"own": own})
    with pytest.raises(ValueError, match="focus"):
        db.functions(filters={"focuss": "parse"})


def test_ab_and_bisect_find_a_longer_sleep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("app").mkdir()

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", "-C", "app", *identity, *words], text=True).strip()

    git("init", "-q")
    commits = []
    for number, seconds in enumerate([0.05, 0.05, 0.3, 0.3]):
        Path("app/bench").write_text(f"sleep {seconds} # {number}\n")
        git("add", ".")
        git("commit", "-qm", "next")
        commits.append(git("rev-parse", "HEAD"))
    db = pipa_db.open("pipa.db")

    diff = db.ab("HEAD~3", "HEAD", "sh bench", fail_above=50, folder="app", save="all")
    assert (diff.gate, diff.summary.split(" +")[0]) == ("failed", "Slower: wall time")
    assert list(db.query("select gate from comparisons where comparison = 'all'").gate) == ["failed"]
    found = db.bisect("HEAD~3", "HEAD", ["sh", "bench"], folder="app", fail_above=50)
    assert (found.culprit, found.undecided, found.commits.culprit.sum()) == (commits[2], None, 1)
    assert db.ab_commands("true", "true", fail_above=2, max_time=0.001).gate == "undecided"
    with pytest.raises(pipa_db.MeasureError, match=r"head's command failed.*\nno input"):
        db.ab_commands("true", "echo no input; false")
    with pytest.raises(TypeError, match="max_tim"):
        db.ab_commands("true", "true", max_tim=1)
