import os
import re
import signal
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from pipetui.history.store import open_history
from pipetui.runs.task import Status
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile
from pipetui.timeline.model import Lane
from tests.history.made_up import store_run
from tests.support import rank_pids, tiny
from tests.tui.piloting import enter, open_app, screen_text, sees, until


async def test_the_form_predicts_as_it_changes():
    async with open_app() as (app, pilot):
        await sees(app, "1F1B · … · predicted", "11.1%", "One forward, one backward")
        await pilot.press("ctrl+f")
        await pilot.press("right", "down", "4", "down")
        await sees(
            app, "Interleaved · … · predicted", "5.5 microbatches", "untitled*", "How many pieces"
        )


async def test_save_is_offered_once_there_is_something_to_save():
    async with open_app() as (app, pilot):
        await sees(app, "^o Open")
        assert "^s Save" not in screen_text(app)
        await pilot.press("ctrl+f", "right", "escape")
        await sees(app, "^s Save")


async def test_a_status_may_arrive_after_the_screens_have_closed():
    async with open_app() as (app, _):
        await sees(app, "predicted")
    with app._context():
        app.show_status()
    assert not app.screen_stack and not app.crash


async def test_a_runs_first_block_does_not_wait_for_the_next_frame(launcher, monkeypatch):
    monkeypatch.setattr("pipetui.tui.run.tab.frame_seconds", lambda _: 3600)
    async with open_app(Profile(tiny(emulate=1000)), launcher) as (app, pilot):
        await pilot.press("ctrl+r")
        await sees(app, "● live")
        await pilot.press("ctrl+c")
        await sees(app, "stopped")


async def test_a_shape_that_does_not_work_is_explained_and_not_run():
    async with open_app(Profile(Settings("interleaved", 4, 9))) as (app, pilot):
        await sees(app, "8 or 10")
        await pilot.press("ctrl+r")
        await sees(app, "Cannot run")
        assert (app.tab.run, app.workspace.task) == (None, None)


async def test_a_field_that_does_not_parse_is_named():
    async with open_app() as (app, pilot):
        await enter(pilot, "heads", "x")
        await sees(app, 'Heads must be a number, not "x"')


async def test_what_torch_refuses_still_simulates():
    async with open_app(Profile(Settings(processes=4, microbatches=2))) as (app, _):
        await sees(app, "torch refuses", "1F1B · … · predicted")


async def test_a_large_prediction_arrives_later_and_a_newer_one_wins():
    async with open_app(Profile(Settings(processes=32, microbatches=256))) as (app, pilot):
        await sees(app, "861")
        await enter(pilot, "microbatches", "512")
        await sees(app, "1,629")
        await pilot.press("escape", "right", "right", "ctrl+f", "right")
        await sees(app, "1,632")
        assert app.tab.panel.playback.cursor == 1


async def test_the_cursor_explains_a_gap_and_jumps_to_its_blocker():
    async with open_app() as (app, pilot):
        await pilot.press("right", "right", "right")
        await sees(app, "2 · fill", "waits for B0", "holds 2", "it needs microbatch 0's gradient")
        await pilot.press("b")
        await sees(app, "Rank 1 runs microbatch 0's backward", "enter hide its path")


async def test_zooming_narrows_the_view_and_0_fits_it():
    async with open_app() as (app, pilot):
        await pilot.press("plus")
        assert app.tab.panel.playback.scene.window == (0, 27 / 1.6)
        await pilot.press("0")
        assert app.tab.panel.playback.scene.window is None


async def test_a_click_pauses_playing_and_selects_the_block():
    async with open_app() as (app, pilot):
        playback = app.tab.panel.playback
        await pilot.press("space")
        await until(lambda: playback.cursor > 0)
        rows = screen_text(app).splitlines()
        y = [y for y, row in enumerate(rows) if " 7 " in row][1]
        await pilot.click(offset=(rows[y].rindex(" 7 ") + 1, y))
        await sees(app, "backward (1B7)")
        assert (playback.microbatch, playback.is_playing) == (7, False)


@asynccontextmanager
async def after_a_run(launcher):
    async with open_app(Profile(tiny(steps=3)), launcher) as (app, pilot):
        await pilot.click("Button")
        await sees(
            app,
            "finished",
            "1F1B · … · measured · step …, the median",
            "Throughput · measured",
            "^r Run",
        )
        yield app, pilot


@asynccontextmanager
async def during_a_run(launcher):
    async with open_app(Profile(tiny(steps=100_000, emulate=2.0)), launcher) as (app, pilot):
        await pilot.press("ctrl+r")
        await until(lambda: app.tab.panel.playback.steps)
        yield app, pilot


async def test_a_finished_run_keeps_its_earlier_steps(launcher):
    async with after_a_run(launcher) as (app, pilot):
        assert app.tab.panel.playback.stack == (app.tab.run.state.typical_timeline,)
        await pilot.press(*["right_square_bracket"] * 2, "left_square_bracket")
        await sees(app, "measured · step 2")


async def test_a_run_stacks_on_its_prediction_and_comes_back(launcher):
    async with after_a_run(launcher) as (app, pilot):
        await pilot.press("p")
        await sees(app, "Simulated with that step's own costs", "stage imbalance", "contention")
        await pilot.press("p")
        await sees(app, "1F1B · … · measured · step …, the median", "loss")
        assert "stage imbalance" not in screen_text(app)


async def test_a_view_that_was_paused_within_a_step_breaks_down_a_whole_one(launcher):
    async with after_a_run(launcher) as (app, pilot):
        step = app.tab.run.state.timelines[0]
        app.tab.panel.go_to_step(replace(step, lanes=(step.lanes[0], Lane.of(())), now=0.001))
        await pilot.press("p")
        await sees(app, "stage imbalance")


async def test_a_run_goes_to_compare(launcher):
    async with after_a_run(launcher) as (app, pilot):
        await pilot.press("a")
        await sees(app, "Schedules and runs", "1F1B · … · measured")
        await until(
            lambda: [each.timeline.source for each in app.tab.state.entries] == ["measured"]
        )


async def test_pausing_holds_the_view_while_the_run_goes_on(launcher):
    async with during_a_run(launcher) as (app, pilot):
        tab = app.tab
        await pilot.press("space")
        held, done = tab.panel.playback.stack, len(tab.run.state.figures)
        await until(lambda: len(tab.run.state.figures) > done + 2)
        await sees(app, "emulated", "view paused")
        assert tab.panel.playback.stack == held


async def test_a_dead_rank_is_named_and_the_next_run_starts(launcher):
    async with during_a_run(launcher) as (app, pilot):
        tab = app.tab
        os.kill(rank_pids(launcher)[1], signal.SIGKILL)
        await sees(app, "Rank 1 was killed by SIGKILL", "^r Run")
        await pilot.press("i")
        await sees(app, "The run", "SIGKILL", "esc close")
        await pilot.press("escape", "ctrl+r")
        await until(lambda: tab.run.state.status == Status.RUNNING and tab.run.state.figures)
        assert "SIGKILL" not in screen_text(app)


async def test_ctrl_c_stops_a_run(launcher):
    async with during_a_run(launcher) as (app, pilot):
        await pilot.press("ctrl+c")
        await sees(app, "stopped", "^r Run")


async def test_a_nan_loss_and_a_single_step_are_drawn(launcher):
    settings = tiny(steps=1, warmup=3, learning_rate=1e30)
    async with open_app(Profile(settings), launcher) as (app, pilot):
        await pilot.press("ctrl+r")
        await sees(app, "finished", "nan", "median")


async def test_at_80_by_24_the_form_is_a_drawer():
    async with open_app(size=(80, 24)) as (app, pilot):
        await sees(app, "rank 1", "^f Form", "f1 Help", "^q Quit")
        assert "Processes" not in screen_text(app)
        await pilot.press("ctrl+f")
        await sees(app, "Processes")


async def test_the_runs_on_show_are_raced_and_the_race_is_kept(launcher, tmp_path):
    with open_history(write=True) as history:
        store_run(history, 2500, schedule="gpipe")
        history.amend(store_run(history, 1500), {"other_load": 0.9})
    async with open_app(Profile(plan=PlanOptions(pairs=2)), launcher) as (app, pilot):
        await sees(app, "GPipe…2,500…1.0 MiB", "! 1F1B…1,500", "! busy machine", "r races them")
        await pilot.press("r")
        await sees(app, "race finished", "raced in 2 pairs", "1F1B…●…× [", "GPipe…●…1× baseline")
        assert app.tab.id == "run" and "2,500" not in screen_text(app)
        await pilot.press("4")
        await sees(app, "Race of GPipe and 1F1B", "raced in 2 pairs")
    async with open_app(Profile(Settings(processes=4, latency=3.0))) as (app, pilot):
        await sees(app, "raced in 2 pairs")
        await pilot.press("x")
        await pilot.type(str(tmp_path / "race.md"))
        await pilot.press("enter")
        await until((tmp_path / "race.md").exists)
    assert "P = 2" in (table := (tmp_path / "race.md").read_text()) and "latency" not in table


async def test_only_runs_that_do_the_same_work_are_ranked_and_they_show_at_80_by_24():
    with open_history(write=True) as history:
        history.amend(store_run(history, 9000, layers=1), {"other_load": 0.9})
        store_run(history, 1500)
    async with open_app(size=(80, 24)) as (app, pilot):
        await sees(app, "! 1F1B…unranked…9,000", "1F1B…▇…1,500 tokens/s", "! busy machine")
        text = screen_text(app)
        assert text.index("1,500") < text.index("9,000") and "Race" not in text
        with open_history(write=True) as history:
            history.delete([1])
        await pilot.press("2", "1")
        await until(lambda: "!" not in screen_text(app))


@pytest.mark.parametrize("size", [(80, 24), (120, 36)])
async def test_the_first_screen_has_one_bubble_figure(size):
    async with open_app(size=size) as (app, _):
        await sees(app, "27 ticks")
        assert re.findall(r"[\d.]+%", screen_text(app)) == ["11.1%"]


async def test_old_runs_leave_four_ranks_their_tall_lanes():
    with open_history(write=True) as history:
        for rate in range(1000, 5000, 1000):
            store_run(history, rate)
    async with open_app(Profile(Settings(processes=4))) as (app, _):
        await sees(app, "1,000 tokens/s", "4,000 tokens/s")
        assert app.tab.panel._picture.rows.count(3) >= 4
