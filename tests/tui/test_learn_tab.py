import re
from dataclasses import replace
from pathlib import Path

import pytest

from pipetui.history.store import open_history, recent_throughput
from pipetui.lessons.catalog import NAMES, find_lesson
from pipetui.lessons.progress import Place, load_progress
from pipetui.schedules.csv_format import load_csv
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.system import machine
from pipetui.tui.messages import LessonRequested
from tests.tui.piloting import burst, caught_up, is_told, open_app, screen_text, sees, until

SMALL = 80, 24
SAMPLE = Path(__file__).parents[1] / "samples" / "lesson-v1.toml"
RUN = "ctrl+r"


def rights(count, *more):
    return ["right"] * count + list(more)


# For each step, the keys that its words ask for. Only the last of them finishes it.
KEYS = {
    "why-pipeline": [rights(1), rights(2), rights(8), rights(2, "enter"), [RUN]],
    "bubble": [rights(3), ["enter"], rights(3), rights(1, "enter"), [RUN]],
    "memory": [rights(6), rights(2, "enter"), rights(1), rights(2), [RUN]],
    "interleaving": [rights(1), ["enter"], ["enter"], rights(2, "enter"), [RUN]],
    "communication": [rights(2), rights(1, "enter"), rights(4), [RUN]],
    "noise": [[RUN], rights(2, "enter"), [RUN], rights(1, "enter")],
    "uneven-stages": [rights(3), ["c"], rights(3), [RUN]],
    "split-backwards": [rights(1), rights(4), rights(2, "enter"), rights(3), [RUN]],
    "real-gpus": [[RUN], rights(1), rights(3), rights(1)],
    "dualpipe": [rights(1), rights(2), rights(1), rights(2, "enter"), [RUN]],
    "uneven-microbatches": [rights(3), rights(1, "enter"), rights(2), [RUN]],
}


def brief(lesson):
    """With shorter runs and races."""
    steps = [replace(x, settings=replace(x.settings, steps=2, warmup=1)) for x in lesson.steps]
    return replace(lesson, steps=tuple(steps), pairs=2)


async def begin(app, lesson):
    app.post_message(LessonRequested(brief(lesson)))
    await sees(app, f"{lesson.title} · ")
    return app.tab.player


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await until(lambda: pilot.app.workspace.task is None)
    await pilot.pause()


async def reads_whole(app, *templates):
    def letters(text):
        return re.sub(r"[\s│*`]", "", text)

    wanted = [letters(app.tab.player.attempt.fill(template)) for template in templates]
    await until(lambda: all(each in letters(screen_text(app)) for each in wanted))


@pytest.mark.parametrize("name", NAMES[:-1])
async def test_a_lesson_is_played_to_its_end_by_keys(name, launcher):
    async with open_app(launcher=launcher, size=SMALL) as (app, pilot):
        player = await begin(app, lesson := find_lesson(name))
        for step, (*keys, last) in zip(lesson.steps, KEYS[name], strict=True):
            await reads_whole(app, step.text, step.task)
            ranks = player.attempt.timelines[0].processes
            await sees(app, *(f"rank {rank}" for rank in range(ranks)))
            await press(pilot, *keys)
            assert not player.attempt.is_done
            await press(pilot, last)
            await sees(app, "Press n to go on")
            await reads_whole(app, step.text, step.after)
            assert "No, the answer" not in screen_text(app)
            assert "↕" not in screen_text(app)
            await pilot.press("n")
        await sees(app, f"Lesson {lesson.number + 1} ·")
    assert load_progress()[name] == Place(0, frozenset(range(len(lesson.steps))))


async def test_the_puzzles_are_played_to_their_end_by_their_hints():
    async with open_app(size=SMALL) as (app, pilot):
        player = await begin(app, lesson := find_lesson("puzzles"))
        for step in lesson.steps:
            await reads_whole(app, step.text, step.task)
            while not player.attempt.is_done:
                burst(app, "h")
                await caught_up(app)
                burst(app, "shift+left" if "move" in player.attempt.editor.remark else "s")
                await caught_up(app)
            await sees(app, "Press n to go on", "ticks: par", f"rank {step.settings.processes - 1}")
            await reads_whole(app, step.text, step.after)
            await pilot.press("n")
        await sees(app, "Lessons: from")
    assert load_progress()["puzzles"] == Place(0, frozenset(range(len(lesson.steps))))


async def test_back_next_and_skip_always_work_and_the_place_is_kept():
    async with open_app(size=SMALL) as (app, pilot):
        await pilot.press("6", "enter", "n", "n", "n", "enter")
        await sees(app, "Why pipeline · 4 of 5", 'No, the answer is "it rises".')
        for key, sign in (
            ("j", "Lesson 2 …· 1 of 5"),
            ("n", "Lesson 2 …· 2 of 5"),
            ("backspace", "Lesson 2 …· 1 of 5"),
            ("n", "Lesson 2 …· 2 of 5"),
            ("j", "Lesson 3 …· 1 of 5"),
            ("backspace", "Lessons: from"),
            ("home", "Lessons: from"),
            ("enter", "No, the answer"),
            ("j", "Lesson 2 …· 2 of 5"),
            ("escape", "Lesson 2 …· 2 of 5"),  # it puts the cursor away
            ("escape", "Why pipeline  ●○○○○"),
        ):
            await pilot.press(key)
            await sees(app, sign)
    async with open_app(size=SMALL) as (app, pilot):
        await pilot.press("f7", "enter")
        await sees(app, "Why pipeline · 4 of 5  ○○○●○", "Guess with")


async def test_the_arrows_come_back_from_the_timeline_and_a_puzzle_outlasts_leaving_it():
    async with open_app(size=SMALL) as (app, pilot):
        await pilot.press("6", "down", "enter", "tab")
        await sees(app, "tab brings the arrows back here")
        await pilot.press("escape", "right")
        await sees(app, "P 4 · M 2")
        await pilot.press("escape", "end", "enter", "s", "down", "shift+right")
        await sees(app, "cannot go there")
        await pilot.press("end", "left", "left", "left", "shift+left")
        order = app.tab.player.attempt.editor.schedule.order
        await pilot.press("backspace", "enter")
        await sees(app, "Backward 0 moved before forward 3")
        assert app.tab.player.attempt.editor.schedule.order == order


async def test_leaving_a_step_ends_its_run_and_the_users_settings_stay(launcher):
    own = Profile(Settings(schedule="zbv", processes=3, microbatches=5))
    lesson = find_lesson("noise")
    endless = replace(lesson.steps[0], settings=replace(lesson.steps[0].settings, steps=100_000))
    async with open_app(own, launcher, SMALL) as (app, pilot):
        app.post_message(LessonRequested(replace(lesson, steps=(endless, *lesson.steps[1:]))))
        await sees(app, "Real or noise · 1 of")
        await pilot.press(RUN)
        await sees(app, "Running for real: run 1, step")
        await press(pilot, "n", "backspace")
        await sees(app, "Real or noise · 1 of", "1F1B · P 2 · M 4 · v 1 · predicted")
        assert not app.tab.player.done
        await pilot.press("1")
        await sees(app, "ZBV · P 3 · M 5")
        assert (app.workspace.profile, app.workspace.is_unsaved) == (own, False)


async def test_a_run_on_one_core_says_so(launcher, monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 1)
    async with open_app(launcher=launcher, size=SMALL) as (app, pilot):
        await begin(app, find_lesson("bubble"))
        await press(pilot, *"nnnn", RUN)
        await sees(app, "Measured:", "The ranks shared 1 core", "· measured")


async def test_a_puzzle_is_edited_saved_and_run(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with open_app(launcher=launcher, size=SMALL) as (app, pilot):
        player = await begin(app, find_lesson("puzzles"))
        await sees(app, "ranks 0 and 1 over 2 microbatches")
        await press(pilot, "end", "s", *["left"] * 3, "shift+left")
        order = player.attempt.editor.schedule.order
        assert " ".join(map(str, order[0])) == "0F0 0F1 0F2 0B0 0F3 0B1 0B2 0B3"
        await sees(app, "Your order · predicted · deadlock")
        await press(pilot, "u", "down", "shift+left", "x", *"mine.csv", "enter")
        await is_told(app, "Saved")
        await press(pilot, RUN)
        await sees(app, "Measured: …tokens/s", "my-schedule.csv · P 2 · M 4 · v 1 · measured")
        order = player.attempt.editor.schedule.order
        assert load_csv(tmp_path / "mine.csv")[0].order == order
        assert player.attempt.timelines[0].schedule().order == order
        await press(pilot, "escape")
        await sees(app, "Your order · predicted")
    with open_history() as history:
        assert history.entry(1).label == "Lesson: my-schedule.csv P=2 M=4"
    assert recent_throughput("measured", 1) == []


async def test_a_teacher_opens_mends_and_plays_a_file(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = SAMPLE.read_text().replace("Slow links", "[red]Slow\\u001b links")
    (path := tmp_path / "mine.toml").write_text(text.replace("{P}", "{Q}"))
    async with open_app(launcher=launcher, size=SMALL) as (app, pilot):
        await press(pilot, "6", "ctrl+o", "enter")
        await is_told(app, "line 12: there is no figure")
        path.write_text(text.replace("[settings]", "[settings]\nsteps = 2\ndim = 16"))
        await press(pilot, "ctrl+o", "enter")
        await sees(app, "[red]Slow\\x1b links · 1 of 6")
        await press(pilot, "n", *rights(6))
        await sees(app, "Press n to go on")
        await press(pilot, *"nnn", RUN)
        await sees(app, "Tokens/s by step", "^r Race")
        await press(pilot, RUN)
        await sees(app, "and then: 1F1B is")
        path.write_text(text.replace("Predicted:", "Foreseen:"))
        await press(pilot, "ctrl+l")
        await sees(app, "5 of 6  ○●○○●○", "Foreseen: 1.00×")
