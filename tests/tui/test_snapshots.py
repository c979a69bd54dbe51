"""The predicted screens, cell for cell. After a change, run with --snapshot-update and look."""

import pytest

from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.profiles import Profile, find_profile, load_profile
from pipetui.system import machine
from pipetui.tui.app import PipetuiApp
from pipetui.tui.widgets.chart import ChartView
from pipetui.tui.workspace import Workspace
from tests.tui.piloting import sees, until

SMALL, MEDIUM, LARGE = (80, 24), (120, 36), (200, 50)
INTERLEAVED = {"schedule": "interleaved", "processes": 4}
FOUR = {"processes": 4, "microbatches": 4}
# By name: the size, a bundled profile or settings, the keys, and what shows once it is drawn.
SCREENS = {
    "first_screen": (MEDIUM, {}, [], "rank 1"),
    "first_screen_small_light": (SMALL, {}, ["ctrl+t"], "rank 1"),
    "gpipe_memory": (MEDIUM, "gpipe-memory", [], "peak 16"),
    "gpipe_memory_flipped": (MEDIUM, "gpipe-memory", ["ctrl+f", "right"], "peak 2"),
    "held_back": (MEDIUM, {}, ["right"] * 3, "holds at most"),
    "hand_offs_large": (LARGE, INTERLEAVED, ["right"] * 14 + ["down"] * 2, "sends the"),
    "interleaved_small": (SMALL, INTERLEAVED, [], "rank 3"),
    "bands": (SMALL, {"schedule": "zb-h1", "processes": 4, "microbatches": 64}, [], "are bands"),
    "bad_input": (MEDIUM, {}, ["ctrl+f", "down", "x"], "out of date"),
    "compare": (MEDIUM, {}, ["2"], "★"),
    "compare_charts_light": (MEDIUM, {}, ["ctrl+t", "2", "g"], "GPipe = 1F1B"),
    "estimate": (MEDIUM, "llama-70b", [], "Memory on each"),
    "plan_before_a_search": (MEDIUM, {}, ["5"], "Press ^r to find"),
    "lesson_small": (SMALL, {}, ["6", "down", "enter", "n", "n", "right"], "3/11"),
    "puzzle": (MEDIUM, {}, ["6", "end", "enter", *"nnn"], "stuck at 1B0"),
    "editing": (SMALL, FOUR, ["e", "down", "right", "right", "shift+right"], "21 → 24"),
    "sweep_predicted": (MEDIUM, {}, ["3"], "25.5 ticks"),
}


@pytest.mark.parametrize("name", SCREENS)
def test_screen(snap_compare, monkeypatch, name):
    size, source, keys, sign = SCREENS[name]
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.delenv("NO_COLOR", raising=False)
    if isinstance(source, str):
        profile = load_profile(find_profile(source))
    else:
        profile = Profile(Profile().settings.updated(source))
    app = PipetuiApp(Workspace(profile, Launcher()), warm=False)

    async def play(pilot):
        for key in keys:
            await pilot.press(key)
            await pilot.pause()
        await sees(app, sign)
        await until(lambda: not any(chart.is_drawing for chart in app.query(ChartView)))
        await pilot.pause()

    assert snap_compare(app, terminal_size=size, run_before=play)
