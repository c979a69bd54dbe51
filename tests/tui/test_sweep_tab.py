from pipetui.history.store import open_history
from pipetui.runs.state import Status
from pipetui.settings.profiles import Profile, find_profile, load_profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.stored import begin_entry
from tests.support import tiny
from tests.sweeps.made_up import stored_sweep
from tests.tui.piloting import enter, open_app, sees, until


async def test_the_form_says_what_will_run_and_edits_the_profile():
    profile = load_profile(find_profile("cpu-benchmark"))
    async with open_app(profile) as (app, pilot):
        await pilot.press("f4")
        await sees(app, "12 configurations", "To be measured", "2, 4")
        assert app.tab.form.applied_to(profile) == profile
        await enter(pilot, "microbatches", "2,8")
        await sees(app, "22 configurations", "Left out: 1F1B")
        assert app.workspace.profile.axes["microbatches"] == (2, 8)
        await enter(pilot, "heads", "4,x")
        await pilot.press("ctrl+r")
        await sees(app, 'heads must be a number, not "x"')
        assert app.tab.sweep is None
        await enter(pilot, "heads", "2")
        app.tab.form.schedules.deselect("1f1b")
        await sees(app, "8 configurations")
        assert app.workspace.profile.axes["schedule"] == ("gpipe", "interleaved")
        assert app.workspace.profile.settings.heads == 2


async def test_a_sweep_runs_stops_resumes_and_takes_more_rounds(launcher):
    settings = tiny(microbatches=2, emulate=4.0)
    async with open_app(Profile(settings, sweep=SweepOptions(rounds=500)), launcher) as (
        app,
        pilot,
    ):
        await pilot.press("f4", "ctrl+r")
        tab = app.tab
        await sees(app, "left", "Now: ", "rank 1", "× [")
        await pilot.press("ctrl+c")
        await sees(app, "Unfinished", "^r resumes")
        done = tab.results.state.progress[0]
        await pilot.press("ctrl+r")
        await until(lambda: tab.is_busy and tab.sweep.state.progress[0] > done)
        await pilot.press("ctrl+c")
        await until(lambda: not tab.is_busy)
        assert tab.results.state.entry_id == 1
        await enter(pilot, "rounds", "2")
        await pilot.press("ctrl+r")
        await sees(app, "sweep finished", "More rounds")
        await pilot.press("m", "x", "enter")
        await sees(app, "must be a number")
        await pilot.press("ctrl+u", "2", "enter", "down")
        await sees(app, "over 4 pairs", "after a look")
        await until(lambda: not tab.is_busy)
        assert tab.results.state.status is Status.FINISHED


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


async def test_results_sort_chart_open_and_export(tmp_path):
    state = stored_sweep(microbatches=(4, 8))
    async with open_app() as (app, pilot):
        tab = await app.show_tab("sweep")
        tab.open_sweep(state)
        await sees(app, "Speedup over GPipe, 95% intervals", "2 faster")
        await pilot.press("s", "s", "s")
        await sees(app, "tokens/s↓")
        await pilot.press("home")
        await sees(app, "1F1B M=4 is faster than GPipe: 1.20×")
        await pilot.press("g", "v")
        await sees(app, "Tokens/s against M")
        await pilot.press("enter")
        await sees(app, "1F1B M=4 · measured · a typical step", "rank 1")
        await pilot.press("escape", "e")
        app.screen.query_one("Input").value = str(tmp_path / "out.md")
        await pilot.press("enter")
        await until((tmp_path / "out.md").exists)
        await pilot.resize_terminal(40, 10)
        await pilot.press("g", "t", "S", "i")
        await sees(app, "Notes")
