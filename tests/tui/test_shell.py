from collections import defaultdict

import pytest

from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.tui.app import PipetuiApp
from pipetui.tui.recording.screen import RecordingScreen
from pipetui.tui.tabs import TabName, tab_class
from pipetui.tui.widgets.timeline_panel import TimelinePanel
from tests.support import tiny
from tests.tui.piloting import choose_command, is_told, open_app, sees, until

SIGNS = {
    TabName.RUN: "1F1B · P 2",
    TabName.COMPARE: "GPipe · P 2",
    TabName.SWEEP: "Ideal, not measured",
    TabName.HISTORY: "Nothing has been run",
    TabName.PLAN: "Press ^r to find",
    TabName.LEARN: "Why pipeline",
}


async def test_help_lists_the_keys_and_the_schedules():
    async with open_app(size=(120, 110)) as (app, pilot):
        await pilot.press("f1")
        await sees(app, "Jump to the blocker", "blocks by hand", "Split all", "DualPipeV")


async def test_the_palette_finds_a_key_and_presses_it():
    async with open_app() as (app, pilot):
        await choose_command(pilot, "critical", "Show the chain that sets")
        await sees(app, "Critical path: a delay")


@pytest.mark.parametrize("size", [(40, 10), (80, 24), (200, 50)])
async def test_every_tab_draws_its_own_content_at_every_size_in_both_themes(size):
    async with open_app(size=size) as (app, pilot):
        for number, name in enumerate(TabName, start=2):
            await pilot.press(f"f{number}")
            await sees(app, SIGNS[name])
            was_dark = app.current_theme.dark
            await pilot.press("ctrl+t")
            await sees(app, SIGNS[name])
            assert (app.tab.id, app.current_theme.dark) == (name, not was_dark)


async def test_nothing_else_starts_in_the_middle_of_a_sweep(launcher):
    profile = Profile(tiny(microbatches=2), sweep=SweepOptions(rounds=5000))
    async with open_app(profile, launcher) as (app, pilot):
        await pilot.press("f4", "ctrl+r")
        await until(lambda: app.workspace.task)
        sweep = app.workspace.task
        await pilot.press("f2", "ctrl+r")
        await choose_command(pilot, "Run and verify", "first checking the loss")
        await is_told(app, "A sweep is running")
        assert (app.workspace.task, app.tab.run) == (sweep, None)
        await pilot.press("ctrl+c")
        await until(lambda: app.workspace.task is None)
        assert sweep.state.status == "stopped"


def test_a_key_means_one_thing_everywhere():
    meanings = defaultdict(set)
    for owner in (PipetuiApp, TimelinePanel, RecordingScreen, *map(tab_class, TabName)):
        for binding in owner.BINDINGS:
            for key in binding.key.split(","):
                meanings[key].add((binding.action, binding.description))
    # These two always open what is under the cursor, and go back.
    assert {key for key, each in meanings.items() if len(each) > 1} == {"enter", "escape"}


async def test_the_palette_finds_schedules_profiles_and_terms():
    async with open_app() as (app, pilot):
        await choose_command(pilot, "gpipe sch", "All forwards, then all backwards")
        await sees(app, "GPipe · P 2 · M 8")
        await choose_command(pilot, "gpipe-mem", "GPipe holds every microbatch")
        await sees(app, "GPipe · P 2 · M 16", "The two have the same bubble")
        await choose_command(pilot, "is bubble", "The share of the ranks' time")
        await is_told(app, "spent not computing")
