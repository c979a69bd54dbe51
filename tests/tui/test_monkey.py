"""Seeded bursts of keys, clicks and resizes over every tab and dialog.

MONKEY_EVENTS and MONKEY_SEED make a longer or another run.
"""

import itertools
import os
import random
import shutil
import string
from pathlib import Path

import pytest
from textual import events
from textual.geometry import Size
from textual.widgets import OptionList

from pipetui.base.text import GIB
from pipetui.history.store import open_history
from pipetui.render.table import Column, Table
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile
from pipetui.settings.sweep_options import SweepOptions
from pipetui.system import machine
from pipetui.tui import picker
from pipetui.tui.dialogs import Page
from pipetui.tui.tabs import TabName
from pipetui.tui.widgets.sorted_table import SortedTable
from tests.history.made_up import store_run
from tests.support import tiny
from tests.sweeps.made_up import stored_sweep
from tests.tui.piloting import burst, caught_up, open_app, sees, until

EVENTS = int(os.environ.get("MONKEY_EVENTS", 0))
SEED = int(os.environ.get("MONKEY_SEED", 0))
SAMPLES = Path(__file__).parents[1] / "samples"
SETTINGS = tiny(microbatches=2)
ESTIMATE = SETTINGS.updated({"model": "gpt2", "gpu": "H100"})
PLAN = PlanOptions(time_limit=0, pairs=2)

# By the tab or screen that they lead to: keys, where ^r also waits for the task to end.
ROUTES = [
    ("run", "f2 ctrl+r"),
    ("compare", "f3"),
    ("sweep", "f4"),
    ("history", "f5"),
    ("plan", "f6 ctrl+r"),
    ("learn", "f7 end enter"),
    ("Picker", "f2 ctrl+o"),
    ("CommandPalette", "ctrl+p"),
    ("Page", "f1"),
    ("SaveAs", "f2 f12"),
    ("_Choices", "f2 ctrl+f enter"),
    ("ScheduleEditor", "f2 e"),
    ("Confirm", "f2 e shift+right escape"),
    ("_ExportDialog", "f2 x"),
    ("Prompt", "f5 N"),
    ("RecordingScreen", "f2 ctrl+o r e c o r d enter enter"),
    ("ScheduleEditor", "f2 e t"),
]
# These are followed with a real model, whose forms have many more rows.
ESTIMATE_ROUTES = [
    ("run", "f2 ctrl+f" + " down" * 12),
    ("plan", "f6 ctrl+f" + " down" * 12),
    ("_SettingsPage", "f6 ctrl+r C"),
]
ROUTES += ESTIMATE_ROUTES
MOVES = ["up", "down", "left", "right", "escape", "tab", "shift+tab", "space", "pageup", "pagedown"]
# No path can be typed, so the monkey writes only in its own folder.
KEYS = [
    *MOVES * 6,
    *["enter"] * 18,
    *string.ascii_lowercase * 2,
    *"0123456789CFNOPRSU[]{}<>+-,.?é漢",
    *["home", "end", "backspace", "delete", "slash", "f12"],
    *["shift+left", "shift+right"] * 4,
    *(f"ctrl+{letter}" for letter in "cccfffloprstu"),
    *(f"f{number}" for number in range(1, 8)),
]
PASTES = ["", "[red]x[", "\x1b]0;title\x07", "1e-307", "nan", "80x1", "0F0,0B0\n", "x" * 300]
SIDES = [1, 2, 3, 5, 10, 24, 31, 40, 80, 120]


class Monkey:
    def __init__(self, app, seed):
        self.app, self.random, self.events = app, random.Random(seed), 0

    async def play(self, count):
        """That many events, in bursts."""
        goal = self.events + count
        while self.events < goal and self.app.is_running:
            for _ in range(self.random.choice([1, 2, 3, 5, 8])):
                self.random.choices(
                    [self.press, self.click, self.drag, self.scroll, self.paste, self.resize],
                    [70, 15, 3, 4, 3, 5],
                )[0]()
                self.events += 1
            await caught_up(self.app)

    def press(self):
        burst(self.app, self.random.choice(KEYS))

    def click(self):
        self.mouse(*[events.MouseDown, events.MouseUp] * self.random.choice([1, 1, 2]))

    def drag(self):
        self.mouse(events.MouseDown)
        self.mouse()
        self.mouse(events.MouseUp)

    def scroll(self):
        self.mouse(self.random.choice([events.MouseScrollDown, events.MouseScrollUp]))

    def mouse(self, *kinds):
        x, y = (self.random.randrange(side) for side in self.app.size)
        shift, ctrl = (self.random.random() < 0.15 for _ in range(2))
        for kind in (events.MouseMove, *kinds):
            self.app.post_message(kind(None, x, y, 0, 0, 1, shift, False, ctrl))

    def paste(self):
        self.app.post_message(events.Paste(self.random.choice(PASTES)))

    def resize(self, size=None):
        odd = self.random.choice(SIDES), self.random.choice(SIDES[:-2])
        size = Size(*size or self.random.choice([odd, odd, (80, 24), (120, 36), (160, 50)]))
        self.app._driver._size = size
        self.app.post_message(events.Resize(size, size))

    async def follow(self, route):
        for key in route.split():
            await caught_up(self.app)
            if key == "N":
                await until(lambda: self.app.tab.selected)
            burst(self.app, key)
            await caught_up(self.app)
            await until(lambda: not self.app.workspace.task)
        return (
            self.app.tab.id if len(self.app.screen_stack) == 1 else type(self.app.screen).__name__
        )


@pytest.fixture
def playground(tmp_path, monkeypatch, calibration, short_course):
    folder = tmp_path / "playground"
    shutil.copytree(SAMPLES / "42d6ddd", folder)
    for name in ("lesson-v1.toml", "gpu-v1.toml", "config.json"):
        shutil.copy(SAMPLES / name, folder)
    (folder / "[red]\x1b[2J.csv").write_text("0F0,0B0\n")
    monkeypatch.chdir(folder)
    rows = picker._rows
    monkeypatch.setattr(picker, "_rows", lambda *a: (r for r in rows(*a) if r.name != "../"))
    monkeypatch.setattr(machine, "available_memory", lambda: GIB)


@pytest.mark.timeout(0 if EVENTS else 240)
async def test_no_burst_crashes_any_tab_or_dialog(playground, launcher):
    assert {name for name, _ in ROUTES} >= set(TabName)
    played, stay = 0, 150 if EVENTS else 30
    for visit, (place, route) in enumerate(itertools.cycle(ROUTES)):
        if visit >= len(ROUTES) and played >= EVENTS:
            break
        if visit % len(ROUTES) == 0:
            with open_history(write=True) as history:
                store_run(history), store_run(history, schedule="gpipe")
            stored_sweep()
        is_real = (place, route) in ESTIMATE_ROUTES
        profile = Profile(
            ESTIMATE if is_real else SETTINGS,
            sweep=SweepOptions(rounds=2),
            plan=PlanOptions(time_limit=0, for_="megatron") if is_real else PLAN,
        )
        async with open_app(profile, launcher) as (app, pilot):
            monkey, app.exit = Monkey(app, f"{SEED}-{visit}"), lambda: None
            assert await monkey.follow(route) == place
            for size in ((2, 24), (80, 2), (120, 36)):
                monkey.resize(size)
                await pilot.pause()
            await monkey.play(stay)
            assert app.is_running and not app.crash, f"visit {visit}"
            del app.exit
            played += monkey.events
    print(f"{played} events")


@pytest.mark.parametrize("key", ["pageup", "pagedown"])
async def test_a_list_may_lose_its_room_while_a_key_is_on_its_way(key):
    async with open_app() as (app, pilot):
        await pilot.press("f7")
        await until(lambda: isinstance(app.focused, OptionList))
        menu, place = app.focused, app.focused.highlighted
        menu.styles.height = 0
        await until(lambda: not menu.scrollable_content_region)
        menu._clear_caches()
        app.screen._forward_event(events.Key(key, None))
        await pilot.pause()
        assert not app.crash and menu.highlighted == place


@pytest.mark.parametrize("key", ["f12", "ctrl+p"])
async def test_the_mouse_may_reach_a_dialog_that_two_others_have_covered(key):
    async with open_app() as (app, pilot):
        await pilot.press(key)
        await until(lambda: len(app.screen_stack) == 2)
        covered = app.screen
        for title in ("Second", "Third"):
            await app.push_screen(Page(title, "Text"))
            await pilot.pause()
        for screen in app.screen_stack[1:]:
            screen.refresh()
        covered.get_style_at(0, 0)
        await sees(app, "Third")
        assert not app.crash


async def test_a_click_on_a_header_sorts_only_once_the_table_has_columns():
    async with open_app() as (app, pilot):
        table = SortedTable("name")
        table.styles.height = 5
        await app.screen.mount(table, before=0)
        await pilot.pause()
        assert await pilot.click(table, offset=table.gutter.top_left)
        assert not app.crash and (table.sorted_by, table.is_descending) == ("name", False)
        table.show(Table([Column("Name", str, name="name")], [7]), int)
        await pilot.pause()
        await pilot.click(table, offset=table.gutter.top_left)
        assert table.is_descending


async def test_the_palette_opens_over_a_page_that_lies_over_the_palette():
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+p", "f1", "ctrl+p")
        shown = [type(screen).__name__ for screen in app.screen_stack[1:]]
        assert not app.crash and shown == ["CommandPalette", "Page", "CommandPalette"]
