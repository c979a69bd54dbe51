import pytest

from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.tui.tab import TABS
from tests.tui.piloting import enter, open_app, screen_text, sees, until


async def test_compare_opens_on_three_schedules_and_finds_the_crossover():
    async with open_app() as (app, pilot):
        await pilot.press("2")
        await sees(app, "GPipe · predicted", "1F1B · predicted", "★ 16.5", "42.9%")
        await pilot.press("p")
        await sees(app, "GPipe takes over from Interleaved at latency 0.563", "GPipe = 1F1B")
        await pilot.press("o")
        await sees(app, "x: hand-off overhead")
        await enter(pilot, "microbatches", "9")
        await sees(app, "Interleaved is left out")


async def test_help_and_the_palette_list_the_keys():
    async with open_app(size=(120, 90)) as (app, pilot):
        await pilot.press("f1")
        await sees(app, "Jump to the blocker", "Edit the schedule", "DualPipeV")
        await pilot.press("escape", "ctrl+p", *"critical")
        await sees(app, "Show the chain that sets")
        await until(lambda: app.screen.query_one("CommandList").highlighted == 0)
        await pilot.press("enter")
        await sees(app, "Critical path: a delay")


@pytest.mark.parametrize("size", [(40, 10), (80, 24), (200, 50)])
async def test_every_tab_draws_at_every_size_in_both_themes(size):
    async with open_app(size=size) as (app, pilot):
        for number, name in enumerate(TABS, start=2):
            await pilot.press(f"f{number}")
            await until(lambda name=name: app.tab.id == name and app.tab.region)
            await pilot.press("ctrl+t", "ctrl+f")
            await sees(app, "f1 Help")


async def test_only_like_predictions_are_ranked_and_a_short_screen_has_the_table():
    async with open_app(Profile(Settings(latency=1.0)), size=(80, 24)) as (app, pilot):
        await pilot.press("a")
        await sees(app, "at its own costs")
        app.tab.choices.select("1f1b")
        await pilot.press("t")
        await sees(app, "hand-offs", " 27 ")
        assert "★" not in screen_text(app)
