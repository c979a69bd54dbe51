import pytest
from textual import events

from pipetui.settings.profiles import Profile, find_profile, load_profile
from tests.support import tiny
from tests.tui.piloting import enter, is_told, open_app, screen_text, sees, until


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


async def test_a_bundled_profile_is_saved_under_a_new_name(folder):
    bundled = find_profile("zero-bubble").read_text()
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+o", *"zero", "enter")
        await sees(app, "ZBV · … · predicted", "zero-bubble.toml", "Split backwards fill the gaps")
        await enter(pilot, "microbatches", "6")
        await sees(app, "zero-bubble.toml*")
        await pilot.press("ctrl+s", *"[red]x", "enter")
        await sees(app, "[red]x.toml")
        path = folder / "[red]x.toml"
        assert path.read_text() == bundled.replace("microbatches = 4", "microbatches = 6")
        assert not app.workspace.is_unsaved
    assert find_profile("zero-bubble").read_text() == bundled


async def test_reloading_shows_an_outside_edit(folder):
    (path := folder / "mine.toml").write_text("")
    async with open_app(load_profile(path)) as (app, pilot):
        path.write_text('[pipeline]\nschedule = "gpipe"')
        await pilot.press("ctrl+l")
        await sees(app, "GPipe · … · predicted")


async def test_quitting_asks_about_unsaved_changes(folder):
    (path := folder / "mine.toml").write_text("")
    async with open_app(load_profile(path)) as (app, pilot):
        await enter(pilot, "steps", "7")
        await pilot.press("ctrl+q")
        await sees(app, "have not been saved")
        await pilot.press("n", "ctrl+s")
        await until(lambda: not app.workspace.is_unsaved)
        assert load_profile(path).settings.steps == 7


async def test_a_bad_profile_changes_nothing(folder):
    (folder / "bad.toml").write_text("[model]\nlayer = 2")
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+o", *"bad", "enter")
        await is_told(app, "Did you mean layers?")
        assert app.workspace.title == "untitled"


async def test_a_schedule_file_opens_and_fixes_the_shape(folder):
    (folder / "mine.csv").write_text("0F0,0B0\n1F0,1B0\n2F0,2B0\n")
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+o", *"mine", "enter")
        await sees(app, "mine.csv · … · predicted", "rank 2", "Processes P…3, from file")


async def test_a_schedule_is_edited_and_used(folder):
    (folder / "mine.csv").write_text("0F0,0B0\n1F0,1B0\n2F0,2B0\n")
    async with open_app(Profile(tiny(schedule=str(folder / "mine.csv")))) as (app, pilot):
        await pilot.press("e", "t")
        await sees(app, "One row per rank")
        await pilot.press("end", "backspace", "backspace", "I", "0")
        await sees(app, "row 1, cell 1: 0W0 is missing")
        await pilot.press(*",0W0")
        await sees(app, "weight")
        await pilot.press("ctrl+s", "enter")
        await sees(app, "exists")
        await pilot.press("enter")
        await sees(app, "Throughput", "weight")
    assert (folder / "mine.csv").read_text().startswith("0F0,0I0,0W0\n")


async def test_any_timeline_exports(folder):
    async with open_app() as (app, pilot):
        await pilot.press("x", *"mine.csv", "enter")
        await is_told(app, "Saved mine.csv")
    assert (folder / "mine.csv").read_text().startswith("0F0,0F1,0B0,")


async def test_saving_keeps_outside_edits_and_refuses_an_unreadable_form(folder):
    path = folder / "mine.toml"
    path.write_text("[run]\nsteps = 5\n")
    async with open_app(load_profile(path)) as (app, pilot):
        path.write_text("[run]\nsteps = 5\n[model]\nlayers = 2\n")
        await enter(pilot, "heads", "x")
        await sees(app, "mine.toml*")
        await pilot.press("ctrl+s")
        await is_told(app, "Not saved: Heads")
        await enter(pilot, "heads", "8")
        await until(lambda: app.workspace.profile.settings.heads == 8)
        await pilot.press("ctrl+s")
        await sees(app, "Layers…‹ 2 ›")
    assert path.read_text() == "version = 1\n\n[run]\nsteps = 5\n[model]\nlayers = 2\nheads = 8\n"


async def test_a_run_reads_its_schedule_file_again(folder, launcher):
    path = folder / "mine.csv"
    path.write_text("0F0,0B0")
    async with open_app(Profile(tiny(schedule=str(path))), launcher) as (app, pilot):
        await sees(app, "mine.csv · … · predicted")
        path.write_text("0F0,0F1,0B0,0B1")
        await pilot.press("ctrl+r")
        await sees(app, "finished")
        assert app.tab.run.state.timelines[-1].microbatches == 2


async def test_quitting_asks_about_an_edited_schedule():
    async with open_app() as (app, pilot):
        await pilot.press("e", "t")
        await sees(app, "One row per rank")
        await pilot.press("x", "ctrl+q")
        await sees(app, "The schedule has not been saved")


async def test_an_error_goes_with_the_reload_that_mends_it(folder):
    (path := folder / "mine.toml").write_text("")
    async with open_app(load_profile(path)) as (app, pilot):
        path.write_text("[model]\nlayer = 2")
        await pilot.press("ctrl+l")
        await is_told(app, "Did you mean layers?")
        path.write_text("[model]\nlayers = 2")
        await pilot.press("ctrl+l")
        assert [each.message for each in app._notifications] == ["Reloaded mine.toml"]


async def test_a_mended_schedule_file_is_reloaded_without_a_profile(folder):
    (path := folder / "mine.csv").write_text("0F0")
    async with open_app(Profile(tiny(schedule=str(path)))) as (app, pilot):
        await sees(app, "0B0 is missing")
        path.write_text("0F0,0B0")
        await pilot.press("ctrl+l")
        await sees(app, "3 ticks")
        assert "missing" not in screen_text(app)


async def test_a_name_that_is_too_long_is_refused():
    async with open_app() as (app, pilot):
        await pilot.press("f12")
        app.post_message(events.Paste("x" * 300))
        await pilot.press("enter")
        await sees(app, "Cannot write")
