from pipetui.history.store import open_history
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.tui.history.state import to_compare
from pipetui.tui.messages import CompareRequested
from tests.history.made_up import store_run
from tests.tui.piloting import enter, open_app, screen_text, sees, until


def shapes(app):
    return [(e.timeline.source, e.timeline.processes) for e in app.tab.state.entries]


async def test_it_shares_the_run_tabs_settings_both_ways():
    async with open_app(Profile(Settings(processes=4, microbatches=4))) as (app, pilot):
        await pilot.press("2")
        await sees(app, "GPipe · P 4 · M 4", "★ 16.5", "42.9%")
        await pilot.press("g")
        await sees(app, "Microbatches held", "GPipe = 1F1B")
        assert "latency" not in screen_text(app)
        await pilot.press("v")
        await sees(app, "GPipe takes over from Interleaved at latency 0.563")
        await pilot.press("v")
        await sees(app, "at overhead")
        await enter(pilot, "microbatches", "9")
        await sees(app, "Interleaved is left out")
        await enter(pilot, "virtual_stages", "3")
        await pilot.press("f2")
        await sees(app, "1F1B · P 4 · M 9 · v 1")
        assert app.workspace.profile.settings.virtual_stages is None


async def test_a_timeline_is_added_once_and_delete_takes_it_away():
    async with open_app(Profile(Settings(latency=1.0)), size=(80, 24)) as (app, pilot):
        await pilot.press("a")
        await sees(app, "at its own costs")
        await pilot.press("a", "1", "a")
        app.tab.choices.select("1f1b")
        await until(lambda: len(app.tab.state.entries) == 2)
        assert len(app.tab.choices.added) == 1
        await pilot.press("delete")
        await until(lambda: len(app.tab.state.entries) == 1)
        assert all(isinstance(value, str) for value in app.tab.choices.values)


async def test_predictions_beside_a_run_take_its_shape_and_get_no_star():
    with open_history(write=True) as history:
        run = to_compare(history, store_run(history))
    async with open_app(Profile(Settings(processes=4))) as (app, pilot):
        await pilot.press("a")
        await sees(app, "at its own costs")
        app.tab.choices.select("gpipe").select("interleaved")
        app.post_message(CompareRequested([run]))
        await sees(app, "2, from run", "hand-offs")
        assert shapes(app) == [("predicted", 2), ("predicted", 2), ("measured", 2)]
        assert "★" not in screen_text(app)
        assert app.workspace.profile.settings.processes == 4
