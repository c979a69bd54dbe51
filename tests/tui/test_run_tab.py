import os
import signal

from pipetui.runs.state import Status
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from tests.support import tiny
from tests.tui.piloting import enter, open_app, screen_text, sees, until


async def test_the_form_predicts_and_validates_as_it_changes():
    async with open_app() as (app, pilot):
        await sees(app, "1F1B · predicted", "11.1%", "One forward, one backward")
        await pilot.press("ctrl+f")
        await until(lambda: app.focused.name == "schedule")
        await pilot.press("right", "down", "4", "down", "9")
        await sees(app, "8 or 10", "untitled*", "How many pieces")
        await pilot.press("ctrl+r")
        await sees(app, "Cannot run")
        assert app.tab.run is None
        await pilot.press("backspace", "8")
        await sees(app, "Interleaved · predicted", "5.5 microbatches")
        await enter(pilot, "heads", "x")
        await sees(app, 'heads must be a number, not "x"')


async def test_what_torch_refuses_still_simulates():
    async with open_app(Profile(Settings(processes=4, microbatches=2))) as (app, _):
        await sees(app, "torch refuses", "1F1B · predicted")


async def test_a_large_prediction_arrives_later_and_a_newer_one_wins():
    async with open_app(Profile(Settings(processes=32, microbatches=256))) as (app, pilot):
        await sees(app, "861")
        await enter(pilot, "microbatches", "512")
        await sees(app, "1,629")


async def test_playback_keys_and_the_mouse():
    async with open_app() as (app, pilot):
        playback = app.tab.panel.playback
        await pilot.press("right", "right", "right")
        await sees(app, "2 · steady", "Rank 0 idle for 2: needs microbatch 0's gradient")
        await pilot.press("b")
        await sees(app, "1B0: backward of microbatch 0")
        await pilot.press("c", "plus")
        await sees(app, "Critical path")
        assert playback.scene.window
        await pilot.press("0", "escape", "space")
        await until(lambda: playback.cursor > 0)
        rows = screen_text(app).splitlines()
        y = next(y for y, row in enumerate(rows) if "rank 1" in row)
        await pilot.click(offset=(rows[y].rindex(" 7", 0, rows[y].index("busy")) + 1, y))
        await sees(app, "1B7: backward of microbatch 7")
        assert (playback.microbatch, playback.is_playing) == (7, False)


async def test_a_run_its_prediction_and_compare(launcher):
    async with open_app(Profile(tiny(steps=3)), launcher) as (app, pilot):
        await pilot.click("Button")
        await sees(app, "finished", "1F1B · measured · step 3", "this run", "^r Run")
        await pilot.press("left_square_bracket")
        await sees(app, "measured · step 2")
        await pilot.press("p")
        await sees(app, "Predicted from that step's own costs", "stage imbalance", "contention")
        await pilot.press("a")
        await sees(app, "Schedules and runs", "1F1B · measured")
        assert [entry.timeline.source for entry in app.tab.comparison.entries] == ["measured"]


async def test_pausing_the_view_then_a_dead_rank_then_the_next_run(launcher):
    async with open_app(Profile(tiny(steps=100_000, emulate=2.0)), launcher) as (app, pilot):
        tab = app.tab
        await pilot.press("ctrl+r")
        await until(lambda: tab.panel.playback.steps)
        await pilot.press("space")
        held, done = tab.panel.playback.stack, len(tab.run.state.figures)
        await until(lambda: len(tab.run.state.figures) > done + 2)
        await sees(app, "emulated", "view paused")
        assert tab.panel.playback.stack == held
        os.kill(tab.run.pids[1], signal.SIGKILL)
        await sees(app, "Rank 1 was killed by SIGKILL", "^r Run")
        await pilot.press("g")
        await sees(app, "Log", "esc close")
        await pilot.press("escape", "ctrl+r")
        await until(lambda: tab.run.state.status == Status.RUNNING and tab.run.state.figures)
        await pilot.press("ctrl+c")
        await sees(app, "stopped")


async def test_a_nan_loss_and_a_single_step_are_drawn(launcher):
    settings = tiny(steps=1, warmup=3, learning_rate=1e30)
    async with open_app(Profile(settings), launcher) as (app, pilot):
        await pilot.press("ctrl+r")
        await sees(app, "finished", "nan", "this run")


async def test_at_80_by_24_the_form_is_a_drawer():
    async with open_app(size=(80, 24)) as (app, pilot):
        await sees(app, "rank 1", "^f Form", "f1 Help", "^q Quit")
        assert "Processes" not in screen_text(app)
        await pilot.press("ctrl+f")
        await sees(app, "Processes")
