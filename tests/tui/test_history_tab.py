from pipetui.history.database import history_path
from pipetui.history.store import open_history
from pipetui.simulator.comparison import differing_settings
from pipetui.tui.history.entry_list import PAGE
from tests.history.made_up import store_run
from tests.support import tiny
from tests.sweeps.made_up import stored_sweep
from tests.tui.piloting import open_app, sees, until


def two_runs():
    with open_history(write=True) as history:
        store_run(history, 2500, schedule="gpipe", heads=4)
        store_run(history, 1500)


async def test_filter_sort_name_and_delete():
    two_runs()
    async with open_app() as (app, pilot):
        await pilot.press("f5")
        await sees(app, "2 entries", "Throughput across runs", "■ GPipe", "python")
        listing = app.tab.listing
        await pilot.press("s", "s", "s")
        await until(lambda: list(listing.entries) == [1, 2] and listing.selected.id == 1)
        await pilot.press("n", *"[red]x", "enter")
        await until(lambda: listing.entries[1].name == "[red]x")
        await sees(app, "[red]x")
        await pilot.press("slash", *"heads=2", "enter")
        await until(lambda: list(listing.entries) == [2])
        await pilot.press("d", "n", "d", "y")
        await sees(app, "Nothing matches")
    with open_history() as history:
        assert [entry.name for entry in history.entries()] == ["[red]x"]


async def test_replay_compare_and_load():
    two_runs()
    async with open_app() as (app, pilot):
        await pilot.press("f5")
        await sees(app, "2 entries")
        await pilot.press("enter")
        await sees(app, "1F1B · measured · step 2")
        await until(lambda: app.tab.panel.has_focus)
        await pilot.press("left_square_bracket")
        await sees(app, "1F1B · measured · step 1")
        await pilot.press("escape", "space", "space", "c")
        await sees(
            app, "#1 GPipe", "#2 1F1B", "has schedule gpipe, heads 4", "has schedule 1f1b, heads 2"
        )
        differences = differing_settings(app.tab.comparison.entries)
        assert differences == ["schedule gpipe, heads 4", "schedule 1f1b, heads 2"]
        await pilot.press("f5", "l")
        await until(lambda: app.tab.id == "run")
        assert app.workspace.profile.settings == tiny(schedule="gpipe", heads=4)


async def test_a_sweep_opens_and_loads_on_its_own_tab():
    state = stored_sweep(heads=(2, 4))
    async with open_app() as (app, pilot):
        await pilot.press("f5")
        await sees(app, "Sweep of schedule × heads", "heads=2|4")
        await pilot.press("c")
        await sees(app, "is a sweep")
        await pilot.press("enter")
        await sees(app, "Sweep 1 · Speedup over GPipe", "1.20×")
        await pilot.press("f5", "l")
        await sees(app, "6 configurations")
        assert app.workspace.profile == state.grid.profile


async def test_entries_are_read_a_page_at_a_time():
    with open_history(write=True) as history:
        for _ in range(PAGE + 20):
            store_run(history, steps=0)
    async with open_app(size=(80, 24)) as (app, pilot):
        await pilot.press("f5")
        await sees(app, f"{PAGE + 20} entries")
        assert app.tab.listing.table.row_count == PAGE
        await pilot.press("end")
        await until(lambda: app.tab.listing.table.row_count == PAGE + 20)
        await pilot.resize_terminal(40, 10)
        await pilot.press("enter")
        await sees(app, "no finished step")


async def test_an_empty_or_damaged_history_says_so(home):
    async with open_app() as (app, pilot):
        await pilot.press("f5")
        await sees(app, "Nothing has been run yet")
        await pilot.press("enter", "space", "c", "l", "n", "d", "i", "s")
        home.mkdir(exist_ok=True)
        history_path().write_text("notes " * 200)
        await pilot.press("f2", "f5")
        await sees(app, "damaged")
