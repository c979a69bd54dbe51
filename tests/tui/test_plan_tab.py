from contextlib import asynccontextmanager

import pytest

from pipetui.costs.calibration_store import MachineKey, load_calibration
from pipetui.jobs.job import make_job
from pipetui.planner.race import race_jobs
from pipetui.planner.search import Search
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import ByteLimit, PlanOptions
from pipetui.settings.profiles import Profile, load_profile
from tests.planner.helpers import ENDLESS, request
from tests.support import is_running, tiny
from tests.tui.piloting import enter, open_app, screen_text, sees, until


async def search(app, pilot):
    await pilot.press("ctrl+r")
    await until(lambda: app.tab.search and not app.tab.is_busy)
    await pilot.pause()


@asynccontextmanager
async def with_a_plan(**options):
    profile = Profile(Settings("gpipe", 8, 32, layers=16), plan=PlanOptions(memory=12.0, **options))
    async with open_app(profile, size=(160, 48)) as (app, pilot):
        await pilot.press("f6")
        await search(app, pilot)
        await sees(
            app,
            "Interleaved ZB v=4 · P 8 · M 32 · predicted",
            "97.75",
            "Optimal among",
        )
        yield app, pilot


async def test_an_impossible_limit_is_refused():
    async with open_app() as (app, pilot):
        await pilot.press("f6")
        await enter(pilot, "memory", "0.5")
        await search(app, pilot)
        await sees(app, "the least that works is 1 microbatch", "search failed")


async def test_a_ranked_schedule_stacks_under_the_plan():
    async with with_a_plan() as (app, pilot):
        playback = app.tab.panel.playback
        app.tab.answer.table.focus()
        await pilot.press("down", "down", "down", "enter")
        await until(lambda: [each.makespan for each in playback.stack] == [97.75, 99.5])
        await pilot.press("escape")
        assert playback.stack == (app.tab.state.plan.timeline,)
        app.tab.answer.table.focus()
        await pilot.press("end")
        await sees(app, "over the limit")


async def test_a_plan_is_saved_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with with_a_plan(time_limit=0) as (app, pilot):
        await pilot.press("w")
        await sees(app, "This plan splits backwards")
        await pilot.press("enter")
        await until((tmp_path / "plan.toml").exists)
        await sees(app, "Splitting backwards would make it about 1.", "set Backwards to split")
        await pilot.press("x", "enter")
        await sees(app, "_load_csv('plan.csv')", "torchtitan")
    assert load_profile(tmp_path / "plan.toml").plan.memory == 12
    assert (tmp_path / "plan.csv").read_text() == (tmp_path / "plan.order.csv").read_text()
    assert "B" in (order := (tmp_path / "plan.csv").read_text()) and "W" not in order


@pytest.mark.parametrize(("backwards", "splits"), [("auto", False), ("split", True)])
async def test_an_export_splits_backwards_only_if_asked(tmp_path, monkeypatch, backwards, splits):
    monkeypatch.chdir(tmp_path)
    profile = Profile(Settings(microbatches=4), plan=PlanOptions(backwards=backwards, time_limit=0))
    async with open_app(profile) as (app, pilot):
        await pilot.press("f6")
        await search(app, pilot)
        assert app.tab.state.plan.schedule.splits_backwards
        if not splits:  # with another schedule stacked under it, and the cursor on the plan
            app.tab.answer.table.focus()
            await pilot.press("down", "enter")
            await until(lambda: len(app.tab.panel.playback.stack) == 2)
            app.tab.panel.focus()
        await pilot.press("x", *"plan.csv", "enter")
        await sees(app, "_load_csv('plan.csv')")
        assert app.tab.state.plan.schedule.splits_backwards == splits
    assert ("W" in (tmp_path / "plan.csv").read_text()) == splits


async def test_a_plan_has_no_more_stages_than_the_model_allows_and_says_so():
    async with open_app(Profile(Settings(processes=4, layers=2))) as (app, pilot):
        await pilot.press("f6")
        await search(app, pilot)
        await sees(app, "layers allow v up to 1: raise Layers", "Layers…‹ 2 ›")
        assert race_jobs(app.tab.state.plan)
        await enter(pilot, "layers", "1")
        await search(app, pilot)
        assert "cannot" not in screen_text(app)
        await pilot.press("r")
        await sees(app, "The plan cannot be run", "use 2 layers")


async def test_a_plan_is_dimmed_while_the_form_has_moved_on():
    async with with_a_plan() as (app, pilot):
        await enter(pilot, "microbatches", "16")
        await sees(app, "The form has changed", "out of date")
        assert app.tab.panel.playback.is_stale
        await enter(pilot, "microbatches", "32")
        await until(lambda: not app.tab.panel.playback.is_stale)


@pytest.mark.parametrize("key", ["ctrl+c", "ctrl+q"])
async def test_a_search_shows_its_best_so_far_and_ends_on_stop_or_quit(key):
    pytest.importorskip("ortools")
    asked = request(**ENDLESS)
    async with open_app(Profile(asked.settings, plan=asked.options)) as (app, pilot):
        await pilot.press("f6", "ctrl+r")
        await sees(app, "Best so far", "of the best of")
        pid = app.tab.search.process.pid
        await pilot.press(key)
        if key == "ctrl+c":
            await sees(app, "search stopped", "Best so far", "Write the plan")
    await until(lambda: not is_running(pid))


async def test_a_runs_costs_are_planned_with_and_the_plan_is_raced(launcher):
    profile = Profile(tiny(microbatches=4), plan=PlanOptions(time_limit=0, pairs=2))
    async with open_app(profile, launcher) as (app, pilot):
        await pilot.press("ctrl+r")
        await until(lambda: app.tab.run and not app.tab.is_busy)
        await pilot.press("P")
        await sees(app, "search done", "from the measured timeline")
        await pilot.press("r")
        await sees(app, "race finished", "predicted gain", "measured gain", "Measured, the plan is")
        assert app.tab.state.raced.race.verification.passed
        await pilot.press("f5")
        await sees(app, "Race of 1F1B")
        await pilot.press("enter")
        await sees(app, "Speedup over 1F1B", "× [")


async def test_a_search_calibrates_the_machine_if_need_be(launcher, tmp_path, short_course):
    options = PlanOptions(time_limit=0, schedule="1f1b")
    async with open_app(Profile(tiny(costs_from="model"), plan=options), launcher) as (app, pilot):
        await pilot.press("f6")
        await search(app, pilot)
        await sees(app, "on this machine", "MiB")
        first = load_calibration(MachineKey.here())
        await enter(pilot, "memory", "2MiB")
        await search(app, pilot)
        assert load_calibration(MachineKey.here()) == first
        assert make_job(tiny(split=app.tab.state.plan.split))
        app.workspace.save(tmp_path / "mine.toml")
    assert load_profile(tmp_path / "mine.toml").plan.memory == ByteLimit(2, "MiB")


async def test_a_short_screen_swaps_panels_and_keeps_the_keys():
    async with open_app(size=(120, 36)) as (app, pilot):
        await pilot.press("f6")
        await search(app, pilot)
        app.tab.answer.table.focus()
        await pilot.resize_terminal(40, 10)
        await until(lambda: app.focused is app.tab.panel)
        await pilot.resize_terminal(80, 24)
        await pilot.press("t")
        await sees(app, "Built-in schedules", "ZBV")
        await pilot.press("g")
        await sees(app, "Step time, ticks", "★ plan")


async def test_a_new_order_is_drawn_though_its_step_time_is_the_same():
    halves = {"backward_input": "0,14", "backward_weight": "23,10"}
    search = Search(request(forward="14,11", backward="23,19", latency=2, **halves))
    plans = {}
    for _ in search.steps():
        if plan := search.plan():
            plans.setdefault(plan.makespan, plan)
    merged = search.plan()
    unmerged = plans[merged.makespan]
    assert unmerged.schedule != merged.schedule
    async with open_app() as (app, pilot):
        await pilot.press("f6")
        await sees(app, "Press ^r to find")
        app.tab.answer.show(unmerged)
        app.tab.answer.show(merged)
        assert app.tab.panel.playback.stack[0] is merged.timeline
