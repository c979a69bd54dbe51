"""A lesson's words on screen, and the list of lessons."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rich.text import Text

from pipetui.base.text import counted, printable
from pipetui.lessons.attempt import Attempt
from pipetui.lessons.model import Lesson, LessonEvent
from pipetui.lessons.player import Player
from pipetui.lessons.progress import Place
from pipetui.render.palette import KIND_COLOURS, Palette, ink_on
from pipetui.render.reports.run import reliability_note
from pipetui.render.table import Column, Table
from pipetui.render.timeline.picture import heading
from pipetui.runs.task import Status, TaskState
from pipetui.runs.throughput import Throughput
from pipetui.schedules.actions import KINDS
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import SHAPE
from pipetui.sweeps.grid import settings_label
from pipetui.sweeps.races import distinguishing_settings
from pipetui.system import machine
from pipetui.timeline.model import PREDICTED

_MARKS = re.compile(r"\*\*(.+?)\*\*|`(.+?)`")
_KIND_OF_TERM = {kind.name: letter for letter, kind in KINDS.items()}


class Listed(NamedTuple):
    """A row of the list of lessons: a lesson, and how many of its steps are done."""

    lesson: Lesson
    done: int

    @property
    def progress(self) -> str:
        return "done" if self.is_finished else f"{self.done} of {len(self.lesson.steps)}"

    @property
    def is_finished(self) -> bool:
        return self.done == len(self.lesson.steps)

    def report(self) -> dict[str, Any]:
        lesson = self.lesson
        return {
            "number": lesson.number,
            "name": lesson.name,
            "title": lesson.title,
            "summary": lesson.summary,
            "steps": len(lesson.steps),
            "steps_done": self.done,
        }


def listing(lessons: Iterable[Lesson], progress: Mapping[str, Place]) -> list[Listed]:
    return [Listed(each, len(progress.get(each.name, Place()).done_in(each))) for each in lessons]


def list_title(rows: Sequence[Listed]) -> str:
    if all(row.is_finished for row in rows if row.lesson.number):
        return "You have finished the lessons. 1 goes to the Run tab, for your own settings"
    return "Lessons: from nothing to zero-bubble in twenty minutes"


def lesson_table(rows: Sequence[Listed]) -> Table[Listed]:
    columns: list[Column[Listed]] = [
        Column("", lambda row: str(row.lesson.number or ""), True),
        Column("lesson", lambda row: row.lesson.title),
        Column("steps", lambda row: row.progress, True),
        Column("teaches", lambda row: row.lesson.summary, drop_order=1),
    ]
    return Table(columns, rows)


def marked(words: str, palette: Palette) -> Text:
    """A lesson's words with their marks styled.

    **A term** is bold, in its blocks' colour if it is a kind of action. `A key` has the accent
    colour.
    """
    text, parts = Text(), _MARKS.split(printable(words))
    for plain, term, key in zip(parts[::3], [*parts[1::3], ""], [*parts[2::3], ""], strict=True):
        text.append(plain)
        if palette.has_colour and (kind := _KIND_OF_TERM.get(term)):
            text.append(term, f"bold {ink_on(KIND_COLOURS[kind])} on {KIND_COLOURS[kind]}")
        elif term:
            text.append(term, f"bold {palette.bubble_ink}" if term == "bubble" else "bold")
        elif key:
            text.append(key, f"bold {palette.accent}")
    return text


def step_title(player: Player, palette: Palette) -> Text:
    lesson = player.lesson
    name = printable(lesson.title)
    if lesson.number:
        name = f"Lesson {lesson.number} · {name}"
    title = Text(f"{name} · {player.index + 1} of {len(lesson.steps)}  ")
    for index in range(len(lesson.steps)):
        is_done = index in player.done
        colour = palette.good if is_done else palette.muted
        title.append("●" if is_done else "○", palette.accent if index == player.index else colour)
    return title


def footer_hint(player: Player, palette: Palette, *, has_focus: bool) -> Text:
    """The hint at the foot of the card."""
    if player.attempt.is_done:
        return marked("Press `n` to go on", palette)
    if player.rows and not has_focus:
        return marked("`tab` brings the arrows back here", palette)
    return Text()


def prompt(attempt: Attempt, palette: Palette) -> Text:
    """The step's task or, once the step is done, its outcome, after a sign two cells wide."""
    step, question = attempt.step, attempt.question
    has_outcome = attempt.is_done and (step.until or question or step.puzzle)
    if not has_outcome:
        task = attempt.fill(step.task)
        sign = "▶ " if task else "", f"bold {palette.accent}"
        return Text.assemble(sign, marked(task, palette))
    words, sign = attempt.fill(step.after), ("✓ ", f"bold {palette.good}")
    if question:
        answer = attempt.fill(question.options[question.answer])
        if attempt.guess == question.answer:
            words = f"Right: {answer}. {words}"
        else:
            words = f'No, the answer is "{answer}". {words}'
            sign = "× ", f"bold {palette.warning}"
    if step.puzzle:
        words += " `x` saves it, and `Ctrl+R` runs it for real."
    return Text.assemble(sign, marked(words.strip(), palette))


def result(attempt: Attempt) -> str:
    """The outcome of a run or a race that the step's own words do not report."""
    if attempt.has_raced and LessonEvent.RACE not in attempt.step.until:
        return attempt.fill("Raced: {race.verdict}")
    if attempt.puzzle and attempt.has_run:
        return attempt.fill(
            "Measured: {run.tokens_per_second} tokens/s, and a bubble of {run.bubble}. "
            "`esc` goes back to the puzzle."
        )
    return ""


def warnings(attempt: Attempt) -> Iterator[str]:
    """Why a real run ended early, or why its timings may mislead."""
    jobs, states = [run.job for run in attempt.runs], dict[str, TaskState]()
    if attempt.runs:
        states["run"] = attempt.runs[-1]
    if race := attempt.race:
        states["race"] = race
        jobs += map(race.grid.job, race.grid.shown)
        yield from dict.fromkeys(race.failures.values())
    for name, state in states.items():
        if state.status is not Status.FINISHED:
            yield f"The {name} {state.status}. {state.failure}"
    cores = machine.usable_cores()
    if any(job.settings.outnumbers(cores) and not job.settings.emulate for job in jobs):
        yield f"The ranks shared {counted(cores, 'core')}, so the timings show them taking turns."
    for run in attempt.runs:
        if note := reliability_note(run, None):
            yield note
            break


def throughputs(attempt: Attempt) -> list[Throughput]:
    runs = enumerate(attempt.runs if attempt.has_run else (), start=1)
    return [
        replace(Throughput.of(run, None), name=f"run {n}, {title_of(run.job.schedule.name)}")
        for n, run in runs
    ]


def timeline_titles(attempt: Attempt) -> list[str]:
    """Each timeline's title, with any other settings that tell the two pipelines apart."""
    settings = [each.settings for each in attempt.predictions]
    names = [x for x in distinguishing_settings(settings) if x not in ("schedule", *SHAPE)]
    titles = []
    for timeline, own in zip(attempt.timelines, settings, strict=False):
        title = heading(timeline)
        if timeline.source == PREDICTED and timeline.in_seconds:
            title += " for a reference CPU"
        elif attempt.puzzle and timeline.source == PREDICTED:
            title = f"Your order · {PREDICTED} · {attempt.puzzle.score(timeline)}"
        titles.append(" · ".join(filter(None, [title, printable(settings_label(own, names))])))
    return titles
