import os
import secrets
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nightloom.errors import Cancelled
from nightloom.secrets import MASK, Secrets
from nightloom.shell.output import KEPT_BYTES, MARGIN, BoundedOutput
from tests.support.shells import Bench


@pytest.fixture
def nap():
    """A sleep whose length tells it from any other."""
    return f"sleep 60.{secrets.randbelow(10**9)}"


def is_running(command):
    return any(p.info["cmdline"] == command.split() for p in psutil.process_iter(["cmdline"]))


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_output_is_interleaved_and_the_exit_code_kept(bench):
    done = bench.run("echo a; echo b >&2; printf 'c\\xff\\n' >/dev/stdout; exit 3")
    assert (done.output, done.exit_code, done.timed_out) == ("a\nb\nc\ufffd\n", 3, False)


def test_death_by_signal_is_a_failure(bench):
    assert bench.run("kill -9 $$").exit_code == 137


def test_nothing_waits_for_input(bench):
    assert bench.output("cat; read answer; yes | head -1") == "y"
    assert bench.run("cat /dev/tty").exit_code == 1


def test_commands_inherit_no_open_files(bench):
    probe = "for n in 3 4 5 6 7 8 9; do (: >&$n) 2>/dev/null && echo $n; done; true"
    assert bench.output(probe) == ""


def test_a_command_longer_than_one_argument_runs(bench):
    assert bench.output(f"wc -c <<'END'\n{'x' * 300_000}\nEND") == "300001"


def test_a_command_that_cannot_start_is_a_failure(bench):
    assert bench.run("echo \0").exit_code == 126
    assert bench.output("echo still here") == "still here"


def test_a_detached_child_holds_up_nothing_and_ends_with_the_shell(either, nap):
    assert either.output(f"(setsid {nap} &); echo ok", seconds=30) == "ok"
    eventually(lambda: is_running(nap))
    either.shell.close()
    assert not is_running(nap)


def test_a_command_that_ignores_sigterm_times_out_with_its_children(either, nap):
    done = either.run(f"trap '' TERM; echo begun; setsid {nap} & {nap}", seconds=0.3)
    assert (done.timed_out, done.exit_code, done.output) == (True, None, "begun\n")
    eventually(lambda: not is_running(nap))


def test_a_child_that_ignores_sigterm_ends_even_if_its_shell_obeys(bench, nap):
    assert bench.run(f"(trap '' TERM; {nap}) & wait", seconds=0.3).timed_out
    eventually(lambda: not is_running(nap))


def test_a_timeout_spares_earlier_background_work(bench, nap):
    bench.run(f"{nap} &")
    assert bench.run("yes", seconds=0.1).timed_out
    assert is_running(nap)


def test_a_background_process_may_go_on_printing(bench):
    bench.run("(until [ -e go ]; do sleep 0.02; done; seq 200000 && touch done) &")
    bench.output("touch go; until [ -e done ]; do sleep 0.02; done", seconds=20)


def test_stop_background_ends_processes_and_keeps_temporary_files(either, nap):
    either.run(f"echo kept > $TMPDIR/note; (setsid {nap} &)")
    eventually(lambda: is_running(nap))
    either.shell.stop_background()
    assert not is_running(nap)
    assert either.output("cat $TMPDIR/note") == "kept"


def test_the_stop_signal_kills_the_command_and_raises_its_reason(bench, nap):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bench.run, nap)
        eventually(lambda: is_running(nap))
        bench.stop.stop(Cancelled("Stopped."))
        with pytest.raises(Cancelled):
            running.result(20)
    assert not is_running(nap)


def test_close_ends_a_command_that_another_thread_waits_for(either, nap):
    either.start()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(either.run, nap)
        eventually(lambda: is_running(nap))
        either.shell.close()
        assert running.result(20).exit_code != 0
    assert not is_running(nap)


def test_a_command_that_kills_its_parent_does_not_end_the_session(either):
    either.run("kill -9 $PPID")
    assert either.output("echo next") == "next"


def test_commands_die_when_the_harness_is_killed(either, nap):
    script = (
        "import pathlib; from tests.support.shells import Bench, Sandbox;"
        f"Bench(pathlib.Path({str(either.root / 'other')!r}), {either.sandbox!r})"
        f".run('(setsid {nap} &); {nap}')"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=env) as harness:
        try:
            eventually(lambda: is_running(nap))
        finally:
            harness.kill()
    eventually(lambda: not is_running(nap))


def test_shells_work_side_by_side_and_outlive_the_thread_that_started_them(tmp_path):
    benches = [Bench(tmp_path / str(number)) for number in range(6)]
    threads = [threading.Thread(target=b.run, args=["pwd > $TMPDIR/here"]) for b in benches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for bench in benches:
        with bench:
            assert bench.output("cat $TMPDIR/here") == str(bench.workspace)


def test_huge_output_keeps_head_and_tail_in_little_memory(bench):
    tracemalloc.start()
    done = bench.run("echo first; head -c 200000000 /dev/zero; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.output.startswith("first\n")
    assert done.output.endswith("last\n")
    assert "bytes of output not kept" in done.output
    assert peak < 20 << 20


@pytest.mark.parametrize("cut", [KEPT_BYTES, KEPT_BYTES + MARGIN])
def test_no_part_of_a_secret_survives_at_a_cut(cut):
    secret, output = "QQQQQQQQ-7-ZZZZZZZZ", BoundedOutput()
    for chunk in ("." * (cut - 9), secret, "." * KEPT_BYTES, secret, "." * (cut - 9)):
        output.add(chunk.encode())
    assert not {"Q", "Z"} & set(output.text(Secrets([secret])))


def test_output_is_masked_but_files_are_not(bench):
    bench.secrets.add("marker-7f3a9c")
    assert bench.output("echo marker-7f3a9c | tee file") == MASK
    assert (bench.workspace / "file").read_text() == "marker-7f3a9c\n"
