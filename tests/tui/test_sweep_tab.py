from contextlib import asynccontextmanager

from pipetui.history.store import open_history
from pipetui.runs.task import Status
from pipetui.settings.profiles import Profile, find_profile, load_profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.stored import begin_entry
from pipetui.tui.messages import SweepRequested
from tests.history.made_up import locked
from tests.support import tiny
from tests.sweeps.made_up import stored_sweep
from tests.tui.piloting import enter, is_told, open_app, sees, until

BENCHMARK = load_profile(find_profile("cpu-benchmark"))


async def test_the_form_says_what_fits_model():
    async with open_app(BENCHMARK) as (app, pilot):
        await pilot.press("f4")
        await sees(app, "12 configurations", "Ideal, not measured", "2, 4")
        assert app.tab.form.applied_to(BENCHMARK) == BENCHMARK


async def test_a_list_sweeps_a_setting():
    async with open_app(BENCHMARK) as (app, pilot):
        await pilot.press("f4")
        await enter(pilot, "microbatches", "2,8")
        await sees(app, "22 configurations", "Left out: 1F1B")
        assert app.workspace.profile.axes["microbatches"] == (2, 8)


async def test_one_value_fixes_a_setting_and_unticking_drops_a_schedule():
    async with open_app(BENCHMARK) as (app, pilot):
        await pilot.press("f4")
        await enter(pilot, "heads", "2")
        app.tab.form.schedules.deselect("1f1b")
        await sees(app, "4 configurations")
        assert app.workspace.profile.axes["schedule"] == ("gpipe", "interleaved")
        assert app.workspace.profile.settings.heads == 2


async def test_a_list_that_does_not_parse_is_not_run():
    async with open_app(BENCHMARK) as (app, pilot):
        await pilot.press("f4")
        await enter(pilot, "heads", "4,x")
        await pilot.press("ctrl+r")
        await sees(app, 'Heads must be a number, not "x"')
        assert app.tab.sweep is None


def emulated(rounds):
    return Profile(
        tiny(microbatches=2, emulate=4.0), {"schedule": ("1f1b",)}, SweepOptions(rounds=rounds)
    )


async def test_a_stopped_sweep_resumes_in_its_own_entry(launcher):
    async with open_app(emulated(500), launcher) as (app, pilot):
        await pilot.press("f4", "ctrl+r")
        tab = app.tab
        await sees(app, "left", "Now: ", "rank 1", "× [")
        await pilot.press("ctrl+c")
        await sees(app, "Unfinished", "^r resumes")
        done = tab.results.state.progress[0]
        await pilot.press("ctrl+r")
        await until(lambda: tab.is_busy and tab.sweep.state.progress[0] > done)
        assert tab.sweep.state.entry_id == 1


async def test_a_finished_sweep_takes_more_rounds(launcher):
    async with open_app(emulated(2), launcher) as (app, pilot):
        await pilot.press("f4", "ctrl+r")
        await sees(app, "sweep finished", "Keep measuring")
        await pilot.press("k", "x", "enter")
        await sees(app, "must be a number")
        await pilot.press("ctrl+u", "2", "enter", "down")
        await sees(app, "over 4 pairs", "after a look")
        await until(lambda: not app.tab.is_busy)
        assert app.tab.results.state.status is Status.FINISHED


async def test_what_ends_under_a_lock_is_shown_as_stored_once_that_lifts(launcher):
    async with open_app(emulated(2), launcher) as (app, pilot):
        with locked():
            await pilot.press("ctrl+r")
            await sees(app, "finished", "Not all in the history yet")
        await until(lambda: app.tab.state.run_id == 1 and not app.tab.state.warning)
        with locked():
            await pilot.press("f4", "ctrl+r")
            await sees(app, "sweep finished", "Not all in the history yet")
            await pilot.press("k")
            await is_told(app, "once the history has stored it")
        await until(lambda: app.tab.state.shown.entry_id == 2 and not app.tab.state.warning)
        await pilot.press("k", "ctrl+u", "1", "enter")
        await until(lambda: app.tab.state.shown.progress == (3, 3) and not app.tab.is_busy)
    with open_history() as history:
        assert [(each.id, each.status) for each in history.latest("sweep", 9)] == [(2, "finished")]


async def test_a_deleted_sweep_is_not_offered_for_resuming():
    profile = Profile(tiny(), {"heads": (1, 2)})
    with open_history(write=True) as history:
        history.end(begin_entry(history, build_grid(profile)), Status.STOPPED)
    async with open_app(profile) as (app, pilot):
        await pilot.press("f4")
        await sees(app, "^r resumes")
        await pilot.press("f5")
        await sees(app, "1 entry")
        with open_history(write=True) as history:
            history.delete([1])
        await pilot.press("f4")
        await sees(app, "^r runs")


@asynccontextmanager
async def with_results():
    async with open_app() as (app, pilot):
        app.post_message(SweepRequested(stored_sweep(microbatches=(4, 8))))
        await sees(app, "Speedup over GPipe, 95% intervals", "2 faster")
        yield app, pilot


async def test_results_sort_and_the_selected_row_is_explained():
    async with with_results() as (app, pilot):
        await pilot.press("s", "s", "s")
        await sees(app, "tokens/s↓")
        await pilot.press("home")
        await sees(app, "1F1B M=4 is faster than GPipe: 1.20×")


async def test_the_chart_changes_its_metric_and_its_setting():
    async with with_results() as (app, pilot):
        await pilot.press("y", "v")
        await sees(app, "Tokens/s against M")


async def test_a_row_opens_its_timeline():
    async with with_results() as (app, pilot):
        await pilot.press("down", "enter")
        await sees(app, "1F1B M=4 · P 2 · M 4 · v 1 · measured · a typical step", "L2 L3 head")


async def test_results_are_exported(tmp_path):
    async with with_results() as (app, pilot):
        await pilot.press("x")
        app.screen.query_one("Input").value = str(tmp_path / "out.md")
        await pilot.press("enter")
        await until((tmp_path / "out.md").exists)
    assert "| 1F1B | 4 | 1,200 | 1.20×" in (tmp_path / "out.md").read_text()


async def test_the_keys_work_on_a_tiny_screen():
    async with with_results() as (app, pilot):
        await pilot.resize_terminal(40, 10)
        await pilot.press("g", "t", "S", "i")
        await sees(app, "Notes", "Against GPipe")


async def test_at_120_columns_a_row_keeps_its_bubble_and_memory_and_says_why_it_lost():
    async with open_app() as (app, pilot):
        app.post_message(SweepRequested(stored_sweep(heads=(2, 4), processes=(2, 4))))
        await sees(app, "bubble…memory", "indistinguishable")
        await pilot.press("down", "down")
        await sees(app, "is slower than GPipe", "It lost")
