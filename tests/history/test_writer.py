import os
import resource
import signal
import subprocess
import sys

import pytest

from pipetui.history.database import history_path
from pipetui.history.store import open_history, recent_throughput
from pipetui.history.writer import StoredRun
from pipetui.runs.task import Status
from pipetui.schedules.schedule import Schedule
from pipetui.settings.jobs import make_job
from tests.support import rank_pids, tiny, tiny_flags, wait_until


def test_a_run_comes_back_as_it_was(launcher):
    order = [["0F0", "0F1", "0B1", "0B0"], ["1F0", "1F1", "1B1", "1B0"]]
    job = make_job(tiny(steps=4), Schedule.from_strings("gone.csv", order))
    run = StoredRun(job, verify=True)
    state, entry_id = run.execute(launcher), run.writer.entry_id
    with open_history() as history:
        entry, stored = history.entry(entry_id), history.run_state(entry_id)
        environment = history.details(entry_id).environment
    assert not run.writer.warning and entry.status == "finished" and entry.steps == 4
    assert (stored.job, stored.figures, stored.report()) == (job, state.figures, state.report())
    for ours, theirs in zip(stored.timelines[-1].lanes, state.timelines[-1].lanes, strict=True):
        assert (ours.spans, ours.intervals) == (theirs.spans, theirs.intervals)
    assert entry.tokens_per_second == pytest.approx(state.summary.tokens_per_second)
    assert environment["versions"]["torch"] and environment["machine"]["cores"] >= 1
    (plotted,) = recent_throughput("measured", 4)
    assert (entry.title, entry.source) == ("gone.csv P=2 M=2", "measured")
    assert plotted.peak_bytes == max(state.summary.peak_bytes)
    assert plotted.rates == [step.tokens_per_second for step in state.figures[1:]]


def test_a_failed_run_is_kept_with_its_cause(launcher):
    run = StoredRun(make_job(tiny(steps=10_000)))
    run.execute(
        launcher,
        lambda: len(run.state.figures) == 3 and os.kill(rank_pids(launcher)[1], signal.SIGKILL),
    )
    with open_history() as history:
        entry = history.entry(run.writer.entry_id)
    assert entry.status == "failed" and "SIGKILL" in entry.failure and entry.steps >= 2


@pytest.mark.slow
def test_a_killed_run_keeps_its_finished_steps():
    def entries():
        with open_history() as history:
            return history.entries()

    flags = tiny_flags(steps=100_000)
    with subprocess.Popen([sys.executable, "-m", "pipetui", "run", *flags]) as process:
        try:
            (seen,) = wait_until(lambda: [entry for entry in entries() if entry.steps >= 3])
        finally:
            process.kill()
    with open_history() as history:
        (entry,), state = history.entries("killed"), history.run_state(seen.id)
    assert seen.status == "running"
    assert state.summary.steps == entry.steps >= seen.steps and state.typical_timeline


@pytest.mark.parametrize("obstacle", ["file", "damage"])
def test_a_history_that_cannot_be_opened_does_not_fail_the_run(launcher, home, obstacle):
    if obstacle == "damage":
        home.mkdir()
    spoiled = history_path() if obstacle == "damage" else home
    spoiled.write_text("something else " * 100)
    run = StoredRun(make_job(tiny()))
    run.execute(launcher)
    assert run.state.status is Status.FINISHED and run.writer.entry_id is None
    assert run.writer.warning.startswith("Not kept") and str(history_path()) in run.writer.warning
    assert spoiled.read_text() == "something else " * 100


def test_a_disk_that_fills_midway_does_not_fail_the_run(launcher):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    run = StoredRun(make_job(tiny(steps=6)))

    def run_out_of_room():
        # Only for the next write: the limit binds every file of this process.
        is_full = len(run.state.figures) == 3
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]) if is_full else limits)

    try:
        run.execute(launcher, run_out_of_room)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run.state.summary.steps == 6 and run.writer.warning.startswith("Only partly kept")
    with open_history() as history:
        assert history.run_state(run.writer.entry_id).summary.steps == 2
