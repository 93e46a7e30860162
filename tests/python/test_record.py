import os
import signal
import subprocess
import sys
import threading
import time

import pipa_db
import pytest

SPIN = "import time\nwhile time.process_time() < 0.2: pass"


@pytest.mark.parametrize("recorder", ["events", "ptrace"])
def test_a_series_is_recorded_beside_the_programs_other_children(tmp_path, recorder):
    db = pipa_db.open(tmp_path / "pipa.db")
    other = subprocess.Popen(["sh", "-c", "exit 7"])
    command = [sys.executable, "-c", SPIN]
    runs = db.record(command, repeat=2, recorder=recorder, flags="-e cpu-clock -F 500", run="spin", labels={"size": 1})
    assert runs == ["spin-1", "spin-2"]
    assert set(db.runs().recorder) == {recorder}
    assert all(100e6 < weight < 400e6 for weight in db.query("select weight from events").weight)
    assert other.wait() == 7


def test_a_command_that_fails_is_not_stored(tmp_path):
    db = pipa_db.open(tmp_path / "pipa.db")
    with pytest.raises(pipa_db.RecordError, match="exit status: 3"):
        db.record("sh -c 'exit 3'")
    assert db.runs().empty


def test_ctrl_c_ends_the_command(tmp_path):
    db, pid_file = pipa_db.open(tmp_path / "pipa.db"), tmp_path / "pid"

    def interrupt():
        while not (pid_file.exists() and pid_file.read_text()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            db.record(["sh", "-c", 'echo $$ >"$0"; exec sleep 100', pid_file], recorder="ptrace")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not os.path.exists(f"/proc/{pid_file.read_text().strip()}")
    assert db.runs().empty
