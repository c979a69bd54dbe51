import math
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pipetui.base.errors import InputError
from pipetui.history import store
from pipetui.history.database import HistoryError, history_path
from pipetui.history.filters import SORTS
from pipetui.history.store import STORED_TIMELINES, open_history
from pipetui.jobs.job import make_job
from pipetui.render.export.tables import as_csv
from pipetui.render.reports.history import entry_table
from pipetui.runs.task import Status
from pipetui.sweeps.stored import load_sweep, stored_profile
from tests.history.made_up import made_up_step, sql, store_run
from tests.support import tiny
from tests.sweeps.made_up import stored_sweep

ROOT = Path(__file__).parents[2]


def test_reading_creates_nothing(home):
    with open_history() as history:
        assert history.entries() == [] and history.count() == 0
    assert not home.exists()


def test_filter_and_sort():
    with open_history(write=True) as history:
        slow = store_run(history, 100, schedule="gpipe", heads=4)
        fast = store_run(history, 300, status=Status.STOPPED)
        emulated = store_run(history, 200, emulate=2.0, split=(6, 4))
        empty = store_run(history, steps=0, status=Status.FAILED)
        history.rename(slow, "  Before 100% of  it ")

        def ids(*arguments, **options):
            return [entry.id for entry in history.entries(*arguments, **options)]

        assert ids() == [empty, emulated, fast, slow]
        assert ids(limit=2) == [empty, emulated]
        assert ids("BEFORE") == ids("gpipe") == ids("heads=4") == ids("%") == [slow]
        assert ids("1f1b stopped P=2") == [fast]
        assert ids("emulate=2") == ids("split=6,4") == [emulated]
        assert ids("schedule=ScheduleGPipe stopped") == ids("';--") == []
        assert ids(sort="throughput") == [fast, slow, emulated, empty]
        assert ids(sort="throughput", descending=False) == [slow, fast, emulated, empty]
        assert history.entry(slow).title == "Before 100% of it"
        with pytest.raises(InputError, match="Did you mean heads"):
            ids("haeds=4")


def test_deleting_is_all_or_nothing_and_ids_are_not_reused():
    with open_history(write=True) as history:
        done, running = store_run(history), store_run(history, status=Status.RUNNING)
        for others, message in (([running], "still running"), ([10**30], "no entry")):
            with pytest.raises(InputError, match=message):
                history.delete([done, *others])
        assert history.count() == 2
        history.end(running, Status.FINISHED)
        history.delete([done, running])
        assert [sql(f"SELECT * FROM {t}") for t in ("steps", "timelines", "details")] == [[]] * 3
        assert store_run(history) == 3


def test_an_entry_left_running_under_another_host_name_can_be_deleted():
    with open_history(write=True) as history:
        entry_id = store_run(history, status=Status.RUNNING)
        sql("UPDATE entries SET owner = '7 12.50 an-earlier-container'")
        history.delete([entry_id])
        assert history.count() == 0


def test_an_entry_of_another_host_is_killed_once_it_falls_silent():
    entry_id = stored_sweep().entry_id
    sql("UPDATE entries SET status = 'running', owner = '7 12.50 another-node'")
    with open_history(write=True) as history:
        assert history.entry(entry_id).status == "running"
        sql("UPDATE entries SET ended = ended - 301")
        assert history.entry(entry_id).status == "killed"
        history.reopen(entry_id)


def test_what_finished_without_all_its_steps_is_partial():
    sweep = stored_sweep()
    with open_history(write=True) as history:
        complete, cut = store_run(history, steps=3), store_run(history, steps=3)
        sql(f"UPDATE entries SET steps = 2 WHERE id = {cut}")
        assert [entry.id for entry in history.entries("finished")] == [complete, sweep.entry_id]
        history.amend(sweep.entry_id, {"failures": [(1, "Rank 0 was killed.")]})
        assert [entry.id for entry in history.entries("partial")] == [cut, sweep.entry_id]
        assert load_sweep(history, sweep.entry_id).failures == {1: "Rank 0 was killed."}


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_writing_needs_no_shared_memory_whichever_release_made_the_file(home, mode):
    with open_history(write=True) as history:
        store_run(history)
    assert sql("PRAGMA journal_mode") == [("delete",)]
    with closing(sqlite3.connect(history_path())) as older_release:
        older_release.execute(f"PRAGMA journal_mode = {mode}")
        older_release.execute("SELECT * FROM entries").fetchall()
        with open_history(write=True, patience=0.1) as history:
            store_run(history)
    with open_history(write=True) as history:
        assert store_run(history) == history.count() == 3
        assert [path.name for path in home.iterdir()] == ["history.sqlite3"]
    assert sql("PRAGMA journal_mode") == [("delete",)]


def test_a_filter_matches_what_a_sweep_ran():
    stored_sweep(microbatches=(2, 4), split=((3, 3), None))
    with open_history() as history:
        for words in ("M=2", "M=4 schedule=interleaved", "P=2", "split=3,3"):
            assert history.count(words) == 1, words
        assert history.entry(1).settings.microbatches == 8
        for words in ("M=8", "schedule=zbv", "P=4", "split=4,2"):
            assert history.count(words) == 0, words


def test_a_long_run_keeps_every_figure_and_few_timelines():
    with open_history(write=True) as history:
        state = history.run_state(store_run(history, steps=40))
        large = history.run_state(store_run(history, steps=4, microbatches=2000))
    assert len(state.figures) == 40
    assert [timeline.step for timeline in state.timelines] == [*range(40 - STORED_TIMELINES, 40)]
    assert len(large.timelines) == 2
    assert store.recent_throughput("measured", 4)[0].rates == [1000] * 40
    assert store.recent_throughput("emulated", 4) == []


def test_a_loss_of_nan_is_not_a_missing_loss():
    with open_history(write=True) as history:
        entry_id = store_run(history, steps=0)
        for number, loss in enumerate((math.nan, None)):
            history.add_round(entry_id, {0: made_up_step(make_job(tiny()), number, 1.0, loss)})
        first, second = history.run_state(entry_id).figures
    assert math.isnan(first.loss) and second.loss is None


def newer(path):
    sql("PRAGMA user_version = 2")


def garbage(path):
    path.write_bytes(b"not a database\n" * 500)


def truncated(path):
    path.write_bytes(path.read_bytes()[:6000])


def foreign(path):
    path.unlink()
    sql("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(newer, "newer pipetui"), (garbage, "damaged"), (truncated, "damaged"), (foreign, "is not a")],
)
def test_a_file_that_cannot_be_used_is_explained_and_left_alone(spoil, message):
    with open_history(write=True) as history:
        store_run(history)
    spoil(history_path())
    before = history_path().read_bytes()
    for write in (False, True):
        with pytest.raises(HistoryError, match=message), open_history(write=write) as history:
            history.entries()
    assert store.recent_throughput("measured", 4) == []
    assert history_path().read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE timelines SET content = x'00ff'",
        "UPDATE details SET content = '{}'",
        "UPDATE entries SET settings = '['",
        "UPDATE entries SET settings = json_set(settings, '$.heads', 'four')",
        "UPDATE entries SET settings = json_set(settings, '$.microbatches', 0)",
        "UPDATE entries SET started = 1e300",
        "UPDATE entries SET bubble = 'x'",
        "UPDATE entries SET label = CAST(x'ff' AS TEXT)",
        "UPDATE steps SET seconds = x'00'",
        "UPDATE steps SET peak_bytes = '[1]' WHERE round = 0",
        "UPDATE details SET environment = '{}'",
        "DROP TABLE steps",
    ],
)
def test_damage_inside_the_file_is_explained(change):
    with open_history(write=True) as history:
        store_run(history)
    sql(change)
    with pytest.raises(HistoryError, match="damaged"), open_history() as history:
        history.run_state(1)


@pytest.mark.parametrize(
    ("key", "value"),
    [("groups[0][0]", 99), ("added_rounds", "'x'"), ("configurations[0].baseline", "'x'")],
)
def test_a_damaged_sweep_is_explained(key, value):
    stored_sweep()
    sql(f"UPDATE details SET content = json_set(content, '$.{key}', {value})")
    with pytest.raises(HistoryError, match="damaged"), open_history() as history:
        load_sweep(history, 1)


@pytest.mark.slow
def test_processes_share_a_file_from_its_creation():
    script = (
        "import sys\n"
        "from pipetui.history.store import open_history\n"
        "from tests.history.made_up import store_run\n"
        "print(flush=True); sys.stdin.read()\n"
        "for _ in range(15):\n"
        "    with open_history(write=True) as history: store_run(history, steps=3)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    writers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for process in writers:
        process.stdout.readline()
    for process in writers:
        process.stdin.close()
    assert [process.wait() for process in writers] == [0, 0, 0]
    assert sql("SELECT count(*), count(DISTINCT entry) FROM steps") == [(135, 45)]
    assert sql("PRAGMA integrity_check") == [("ok",)]


def test_version_1_still_opens(home):
    home.mkdir()
    with closing(sqlite3.connect(history_path())) as connection:
        connection.executescript((ROOT / "tests/samples/history-v1.sql").read_text())
    with open_history() as history:
        run, sweep = history.run_state(1), load_sweep(history, 2)
        assert history.entry(1).name == "sample"
        assert stored_profile(history, 2).axes == {"schedule": ("gpipe", "1f1b")}
    assert run.summary.steps == 2 and run.verification.passed
    assert run.typical_timeline.schedule().strings()[1] == ["1F0", "1B0", "1F1", "1B1"]
    assert [row.label for row in sweep.rows] == ["GPipe", "1F1B"] and sweep.is_complete
    assert sweep.rows[1].speedup.pairs == 2 and sweep.rows[1].efficiency > 0


@pytest.mark.parametrize(
    ("change", "is_listed_as_damaged"),
    [
        ("entries SET settings = '['", True),
        ("entries SET settings = json_set(settings, '$.heads', 'four')", True),
        ("entries SET label = CAST(x'ff' AS TEXT)", True),
        ("entries SET status = 'running', owner = CAST(x'ff' AS TEXT), started = 'x'", True),
        ("entries SET status = 'unheard of'", True),
        ("entries SET bubble = 'x'", True),
        ("steps SET peak_bytes = '['", False),
        ("details SET content = '{'", False),
    ],
)
def test_a_damaged_entry_hides_no_other_and_can_be_deleted(change, is_listed_as_damaged):
    with open_history(write=True) as history:
        store_run(history), store_run(history), store_run(history)
    sql(f"UPDATE {change} WHERE {'id' if change.startswith('entries') else 'entry'} = 2")
    with open_history(write=True) as history:
        for sort in SORTS:
            statuses = {entry.id: entry.status for entry in history.entries(sort=sort)}
            assert statuses == {1: "finished", 2: statuses[2], 3: "finished"}
            assert (statuses[2] == "damaged") == is_listed_as_damaged
        assert {1, 3} <= {entry.id for entry in history.entries("heads=2 finished")}
        assert len(as_csv(entry_table(history.entries(descending=False)[1:])).splitlines()) == 3
        assert {1, 3} <= {run.entry_id for run in store.recent_throughput("measured", 4)}
        with pytest.raises(HistoryError, match="damaged, and can only be deleted"):
            history.run_state(2)
        history.delete([2])
        assert [entry.id for entry in history.entries()] == [3, 1]
