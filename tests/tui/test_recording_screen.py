import json
import threading
from contextlib import asynccontextmanager

import pytest

from pipetui.traces.follow import Follower
from pipetui.tui.recording.screen import RecordingScreen
from tests import jobs, recordings
from tests import profiler_traces as traces
from tests.recordings import age, truth
from tests.tui.piloting import open_app, screen_text, sees, until


async def test_the_picker_opens_a_folder_as_one_recording(tmp_path):
    folder = recordings.write(tmp_path / "[red]run")
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+o")
        await until(lambda: app.screen.query("Input"))
        app.screen.query_one("Input").value = f"{folder}/"
        await sees(app, "this folder")
        await pilot.press("enter")
        await sees(app, "[red]run", "recording · 3 steps", "1F1B · … · measured · step 3")


@asynccontextmanager
async def on_a_recording(folder):
    async with open_app() as (app, pilot):
        await app.push_screen(RecordingScreen([recordings.write(folder)]))
        await sees(app, "recording · 3 steps", "1F1B · … · measured · step 3")
        yield app, pilot


async def test_the_figures_follow_the_step_in_view(tmp_path):
    async with on_a_recording(tmp_path) as (app, pilot):
        await pilot.press("[")
        await sees(app, "measured · step 2")
        await until(lambda: ("mean loss", "8") in app.screen.figures.figures)


async def test_the_cursor_explains_a_gap(tmp_path):
    async with on_a_recording(tmp_path) as (app, pilot):
        await pilot.press("down")
        await sees(app, "Rank 1 is idle", "whose 0F0 ends")


async def test_a_step_stacks_on_its_prediction_and_comes_back(tmp_path):
    async with on_a_recording(tmp_path) as (app, pilot):
        await pilot.press("p")
        await sees(app, "Simulated with that step's own costs", "stage imbalance")
        await pilot.press("p")
        await sees(app, "loss")
        assert "stage imbalance" not in screen_text(app)


async def test_a_step_goes_to_compare(tmp_path):
    async with on_a_recording(tmp_path) as (app, pilot):
        await pilot.press("a")
        await sees(app, "Schedules and runs", "1F1B · … · measured · step 3")


async def test_a_steps_costs_are_planned_with(tmp_path):
    async with on_a_recording(tmp_path) as (app, pilot):
        await pilot.press("P")
        await sees(app, "from the measured timeline")
        assert app.workspace.profile.settings.microbatches == 4


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_a_stuck_replica_says_who_waits_for_whom(tmp_path, size):
    recordings.write(tmp_path, truth("gpipe"), group=[2, 3])
    age(recordings.write_stuck(tmp_path))
    async with open_app(size=size) as (app, pilot):
        await app.push_screen(RecordingScreen([tmp_path]))
        await sees(app, "Job rank 1 holds up the others", "is in 1B1 of step 3", "waits for rank 1")
        await pilot.press("R")
        await sees(app, "pipeline 2 of 2", "GPipe · … · measured")
        assert "holds up" not in screen_text(app)
        await pilot.press("i")
        await sees(app, "The job finished", "job's rank 3")
        await pilot.press("escape", "R")
        await pilot.resize_terminal(40, 10)
        await sees(app, "is in 1B1")
        await pilot.press("escape")
        await until(lambda: len(app.screen_stack) == 1)


async def test_following_waits_for_the_job_and_then_shows_each_step(tmp_path):
    live = tmp_path / "live"
    async with open_app() as (app, _):
        await app.push_screen(RecordingScreen([live], follow=True))
        await sees(app, "Waiting for the job")
        recordings.write_stuck(tmp_path / "early").rename(live)
        await sees(app, "2 steps", "step 3", "last whole step")
        for path in recordings.write(tmp_path / "later", steps=5).iterdir():
            with (live / path.name).open("ab") as file:
                file.write(path.read_bytes()[file.tell() :])
        await sees(app, "5 steps", "measured · step 5")


async def test_a_trace_shows_progress_and_then_its_caveat(tmp_path, monkeypatch):
    go, poll = threading.Event(), Follower.poll

    def held_at_a_quarter(follower, progress):
        progress(1 << 20, 4 << 20)
        go.wait(120)
        return poll(follower, progress)

    monkeypatch.setattr(Follower, "poll", held_at_a_quarter)
    async with open_app() as (app, _):
        await app.push_screen(RecordingScreen([traces.write(tmp_path, truth("zbv"), evidence=())]))
        await sees(app, "25%", "1.0 MiB of 4.0 MiB")
        go.set()
        await sees(app, "ZBV · … · measured", "cannot separate waiting from compute")


async def test_a_file_that_cannot_be_opened_says_why(tmp_path):
    (tmp_path / "rank-0.jsonl").write_text("[b]\n")
    async with open_app() as (app, pilot):
        await app.push_screen(RecordingScreen([tmp_path]))
        await sees(app, "line 1")
        await pilot.press(*"Rip", "space", "a", "escape")
        await until(lambda: len(app.screen_stack) == 1)


async def test_findings_lead_and_a_slow_step_is_one_key_away(tmp_path):
    def slowness(step, rank, _stage):
        return {3: 2, 0: 9 if step == 5 else 1}.get(rank, 1)

    jobs.write(tmp_path, replicas=2, steps=12, slowness=slowness, wrappers={"0": ["ddp"]})
    async with open_app(size=(80, 24)) as (app, pilot):
        await app.push_screen(RecordingScreen([tmp_path]))
        await sees(app, "Job rank 3 takes 2× as long as its twin", "pipeline 2 of 2", "job 3")
        await pilot.press("O")
        await sees(app, "measured · step 5", "pipeline 1 of 2")
        await pilot.press("R")
        await sees(app, "measured · step 5", "pipeline 2 of 2")
        await pilot.press("i")
        await sees(app, "Step 5 was slow, starting on job rank 0", "All of the time")
        await pilot.press("escape", "P")
        await sees(app, "Backwards stay whole", "Stage layers")
        await pilot.press("i")
        await sees(app, "11 steps")


async def test_a_job_that_ends_by_evaluating_opens_on_its_last_training_step(tmp_path):
    jobs.write(tmp_path / "run", steps=5, evaluates=lambda step: step > 3)
    async with open_app() as (app, pilot):
        await app.push_screen(RecordingScreen([tmp_path / "run"]))
        await sees(app, "recording · 5 steps", "measured · step 3")
        await pilot.press("x")
        await until(lambda: app.screen.query("Input"))
        app.screen.query_one("Input").value = str(exported := tmp_path / "step.json")
        await pilot.press("enter")
        await until(exported.exists)
    assert json.loads(exported.read_text())["pipetui"]["job"]["steps"] == 2


async def test_the_map_opens_a_ranks_timeline_by_key_and_by_mouse(tmp_path):
    jobs.write(tmp_path, replicas=3, steps=6, slowness=lambda _step, rank, _stage: 1 + (rank == 4))
    async with open_app() as (app, pilot):
        await app.push_screen(screen := RecordingScreen([tmp_path]))
        await sees(app, "pipeline 2 of 3")
        await pilot.press("M")
        await sees(app, "Job rank 4, rank 1 of replica 2, costs")
        await pilot.press("right", "enter")
        await sees(app, "pipeline 3 of 3", "Rank 1 runs")
        await pilot.press("M")
        await sees(app, "Job rank 4")
        await pilot.click("MapView", (9, 1))
        await sees(app, "Job rank 0, rank 0 of replica 1, is ordinary")
        await pilot.click("MapView", (9, 1))
        await until(lambda: app.screen is screen and screen.state.index == 0)
