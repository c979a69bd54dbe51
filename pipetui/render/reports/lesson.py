"""A lesson's words on screen, and the list of lessons."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from pipetui.lessons import figures
from pipetui.lessons.attempt import Attempt
from pipetui.lessons.model import Event, Lesson
from pipetui.lessons.player import Choices, Player
from pipetui.lessons.progress import Place
from pipetui.render.palette import KIND_COLOURS, Palette, ink_on
from pipetui.render.reports.run import doubt_note
from pipetui.render.table import Column, Table
from pipetui.render.timeline.picture import heading
from pipetui.runs.task import Status, TaskState
from pipetui.runs.throughput import Throughput
from pipetui.schedules.actions import KINDS
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import SHAPE
from pipetui.settings.prediction import core_sharing
from pipetui.sweeps.grid import settings_label
from pipetui.sweeps.races import telling_settings
from pipetui.text import number, printable
from pipetui.timeline.model import PREDICTED

_MARKS = re.compile(r"\*\*(.+?)\*\*|`(.+?)`")
_KIND_OF_TERM = {kind.name: letter for letter, kind in KINDS.items()}


class Listed(NamedTuple):
    lesson: Lesson
    done: int

    @property
    def progress(self) -> str:
        steps = len(self.lesson.steps)
        return "done" if self.done == steps else f"{self.done} of {steps}"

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
    return [
        Listed(each, sum(0 <= x < len(each.steps) for x in progress.get(each.name, Place()).done))
        for each in lessons
    ]


def lesson_table(rows: Sequence[Listed]) -> Table[Listed]:
    columns: list[Column[Listed]] = [
        Column("", lambda row: str(row.lesson.number or ""), True),
        Column("lesson", lambda row: row.lesson.title),
        Column("steps", lambda row: row.progress, True),
        Column("teaches", lambda row: row.lesson.summary, drop_order=1),
    ]
    return Table(columns, rows)


def marked(words: str, palette: Palette, look: str = "") -> Text:
    """**A term** is bold, in its blocks' colour if it is a kind of action. `A key` stands out."""
    text, parts = Text(style=look), _MARKS.split(printable(words))
    for plain, term, key in zip(parts[::3], [*parts[1::3], ""], [*parts[2::3], ""], strict=True):
        text.append(plain)
        if palette.has_colour and (kind := _KIND_OF_TERM.get(term)):
            text.append(term, f"bold {ink_on(KIND_COLOURS[kind])} on {KIND_COLOURS[kind]}")
        elif term:
            text.append(term, "bold " + palette.bubble_ink * (term == "bubble"))
        elif key:
            text.append(key, f"bold {palette.accent}")
    return text


def step_title(player: Player) -> str:
    lesson = player.lesson
    name = f"Lesson {lesson.number} · " * bool(lesson.number) + printable(lesson.title)
    return f"{name} · {player.index + 1} of {len(lesson.steps)}"


def step_dots(player: Player, palette: Palette) -> Text:
    dots = Text()
    for index in range(len(player.lesson.steps)):
        is_done = index in player.done
        colour = palette.good if is_done else palette.muted
        dots.append("●" if is_done else "○", palette.accent if index == player.index else colour)
    return dots


def prompt(attempt: Attempt, palette: Palette) -> Text:
    """What to do or, once it is done, what came of it. It opens with a sign two cells wide."""
    step, board, question = attempt.step, attempt.board, attempt.question
    if board and board.is_full and not attempt.is_done:
        words = (
            f"Your step takes {number(board.step_time)}, and par is {number(board.puzzle.par)}. "
            "`z` undoes a move, `o` starts over, and `h` gives a hint."
        )
    elif not (attempt.is_done and (step.until or question or board)):
        words = attempt.fill(step.task)
    else:
        words, sign = attempt.fill(step.after), ("✓ ", f"bold {palette.good}")
        if question and attempt.guess == question.answer:
            words = f"Right: {attempt.fill(question.options[question.answer])}. {words}"
        elif question:
            words = f"Not quite: {attempt.fill(question.options[question.answer])}. {words}"
            sign = "× ", f"bold {palette.warning}"
        if board:
            words += " `x` saves it as CSV, and `Ctrl+R` runs it for real."
        return Text.assemble(sign, marked(words.strip(), palette))
    return Text.assemble(("▶ " * bool(words), f"bold {palette.accent}"), marked(words, palette))


def result(attempt: Attempt) -> str:
    """Of a run or a race that the step's own words do not wait for."""
    if attempt.has_raced and Event.RACE not in attempt.step.until:
        return attempt.fill("Raced: {race.verdict}")
    if not (attempt.board and attempt.has_run):
        return ""
    summary = attempt.runs[0].summary
    rate, bubble = (figures.MEASURED[name](summary) for name in ("tokens_per_second", "bubble"))
    return f"Measured: {rate} tokens/s, with a bubble of {bubble}."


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
    if sharing := next(
        filter(None, (core_sharing(x.settings) for x in jobs if not x.settings.emulate)), ""
    ):
        yield f"{sharing.replace('would share', 'shared')}, so the timings show them taking turns."
    yield next(filter(None, (doubt_note(run, None) for run in attempt.runs)), "")


def throughputs(attempt: Attempt) -> list[Throughput]:
    runs = enumerate(attempt.runs * attempt.has_run, start=1)
    return [
        replace(Throughput.of(run, None), name=f"run {n}, {title_of(run.job.schedule.name)}")
        for n, run in runs
    ]


def timeline_titles(attempt: Attempt) -> list[str]:
    """With whatever else tells two pipelines apart."""
    settings = [each.settings for each in attempt.predictions]
    names = [x for x in telling_settings(settings) if x not in ("schedule", *SHAPE)]
    titles = []
    for timeline, own in zip(attempt.timelines, settings, strict=False):
        title = heading(timeline)
        if timeline.source == PREDICTED and timeline.in_seconds:
            title += " for a reference CPU"
        elif attempt.board and timeline.source == PREDICTED:
            title += (
                f" · ends at {number(timeline.makespan)}, par {number(attempt.board.puzzle.par)}"
            )
        titles.append(" · ".join(filter(None, [title, printable(settings_label(own, names))])))
    return titles


class ChoiceLine(NamedTuple):
    """`places` has each option's index, with its first column and the one past its last."""

    text: Text
    row: int
    places: list[tuple[int, int, int]]


def choice_lines(
    rows: Sequence[Choices], active: int | None, width: int, palette: Palette, *, is_puzzle: bool
) -> Iterator[ChoiceLine]:
    """Options that do not fit go on to another line. A puzzle marks only the `active` row's."""
    indent = 2 + max((cell_len(row.label) + bool(row.label) for row in rows), default=0)
    for index, row in enumerate(rows):
        pointer = "▸ " if index == active and len(rows) > 1 else "  "
        label = Text.assemble((pointer, palette.accent), (row.label, palette.muted))
        label.pad_right(indent - label.cell_len)
        line = ChoiceLine(label, index, [])
        for column, option in enumerate(map(printable, row.options)):
            if line.places and line.text.cell_len + cell_len(option) + 2 > width:
                yield line
                line = ChoiceLine(Text(" " * indent), index, [])
            left = line.text.cell_len
            if column != row.current or (is_puzzle and index != active):
                line.text.append(f" {option} ")
            elif palette.has_colour:
                ground = palette.accent if index == active else palette.faint
                line.text.append(f" {option} ", f"bold {ink_on(ground)} on {ground}")
            else:
                line.text.append(f"[{option}]", "bold")
            line.places.append((column, left, line.text.cell_len))
            line.text.append(" ")
        line.text.append(f" {row.note}", palette.muted)
        line.text.truncate(width, overflow="crop")
        yield line
