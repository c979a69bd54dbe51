import pytest
from textual import events

from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from tests.editing.test_editor import DEADLOCK
from tests.tui.piloting import caught_up, is_told, open_app, screen_text, sees, until

FOUR = Profile(Settings(processes=4, microbatches=4))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def order(app, rank):
    return " ".join(map(str, app.screen.panel.editor.schedule.order[rank]))


async def test_blocks_are_moved_split_undone_and_used_by_key(folder):
    async with open_app(FOUR, size=(80, 24)) as (app, pilot):
        await sees(app, "e Edit")
        await pilot.press("e", "down", "right", "right", "shift+right")
        await sees(app, "1F1B, edited", "21 → 24 ticks", "⇧←→ Move", "s Split", "u Undo")
        await pilot.press("u")
        await sees(app, "Undone: forward 2 moved after backward 0")
        assert app.workspace.draft is None
        await pilot.press("U", "left", "s", "ctrl+s", "enter")
        await sees(app, "my-1f1b.csv · P 4", "weight")
    assert "1F0,1F1,1I0,1W0,1F2," in (folder / "my-1f1b.csv").read_text()


async def test_a_drag_is_one_edit():
    async with open_app(FOUR) as (app, pilot):
        await pilot.press("e")
        await sees(app, "editing")
        panel = app.screen.panel
        picture, origin = panel._picture, panel.content_region.offset

        async def mouse(kind, time):
            x, y = picture.left + picture.axis.column(time), picture.rows.index(0)
            app.post_message(kind(None, origin.x + x, origin.y + y, 0, 0, 1, False, False, False))
            await caught_up(app)

        await mouse(events.MouseDown, 3.5)
        assert str(panel.editor.slot) == "0F3"
        for time in (11, 14, 11):
            await mouse(events.MouseMove, time)
        await mouse(events.MouseUp, 11)
        await mouse(events.MouseMove, 17)
        assert order(app, 0).startswith("0F0 0F1 0F2 0B0 0F3 0B1") and len(panel.editor.past) == 1


async def test_a_pasted_deadlock_is_drawn_and_the_texts_cursor_follows_the_block():
    async with open_app(FOUR) as (app, pilot):
        await pilot.press("e")
        app.post_message(events.Paste(DEADLOCK))
        await sees(app, "stuck at 1B0", "stuck at 2F1", "never runs", "21 ticks → never ends")
        text, panel = app.screen.text_area, app.screen.panel
        await pilot.press(*["up"] * 4, "down", "home", *["right"] * 4)
        assert str(panel.editor.slot) == "1B0"
        await pilot.press("escape", "shift+right")
        await sees(app, "The deadlock is gone", "1F0,1F1,1B0,1F2")
        assert text.cursor_location == (1, 8)


async def test_text_with_a_fault_is_not_overwritten_by_a_move(folder):
    (folder / "mine.csv").write_text(stored := "# mine\n0F0,0F1,0B0,0B1\n")
    async with open_app(Profile(Settings(str(folder / "mine.csv")))) as (app, pilot):
        await pilot.press("e", "right", "shift+right", "u")
        assert app.screen.text_area.text == stored
        await pilot.press("t", "x")
        await sees(app, "is not an action")
        await pilot.press("tab", "shift+right")
        await is_told(app, "Mend that first")
        assert "x" in app.screen.text_area.text


async def test_a_file_with_a_fault_opens_on_its_text(folder):
    (folder / "mine.csv").write_text("0F0\n")
    async with open_app(Profile(Settings(str(folder / "mine.csv")))) as (app, pilot):
        await pilot.press("e")
        await sees(app, "0B0 is missing")
        await pilot.press("end", *",0B0")
        await until(lambda: "3 ticks" in screen_text(app))
