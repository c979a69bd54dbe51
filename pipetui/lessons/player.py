"""Working through a lesson: the step that is open, and what can be chosen in it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.editing.editor import Editor
from pipetui.lessons.attempt import Attempt
from pipetui.lessons.model import Lesson, LessonEvent
from pipetui.lessons.progress import Place, save_progress
from pipetui.schedules.catalog import title_of
from pipetui.settings.model import FIELDS
from pipetui.sweeps.axes import value_text


class Choices(NamedTuple):
    """A row to choose from: a control or a guess."""

    label: str
    options: tuple[str, ...]
    current: int = 0


def _value_words(name: str, value: object) -> str:
    return title_of(str(value)) if name == "schedule" else value_text(FIELDS[name], value)


class Player:
    """One open lesson, with an attempt at each step. `note` answers the learner's last key."""

    def __init__(self, lesson: Lesson, place: Place) -> None:
        self.lesson = lesson
        self.done = place.done_in(lesson)
        self.index = self.row = self._column = 0
        self.note = self.warning = ""
        self._attempts = list(map(Attempt.of, lesson.steps))
        self.go_to(place.step)

    @property
    def attempt(self) -> Attempt:
        return self._attempts[self.index]

    @property
    def place(self) -> Place:
        """Where the lesson opens next time. A finished lesson opens at its start."""
        is_over = self.index == len(self.lesson.steps) - 1 and self.index in self.done
        return Place(0 if is_over else self.index, frozenset(self.done))

    @property
    def rows(self) -> list[Choices]:
        attempt = self.attempt
        if question := attempt.question:
            options = tuple(map(attempt.fill, question.options))
            return [Choices("", options, self._column)] if attempt.guess is None else []
        return [
            Choices(
                FIELDS[name].label,
                tuple(_value_words(name, value) for value in values),
                values.index(attempt.chosen.get(name, getattr(attempt.step.settings, name))),
            )
            for name, values in attempt.step.controls.items()
        ]

    def go_to(self, index: int) -> None:
        self.index = index if 0 <= index < len(self.lesson.steps) else 0
        self.row = self._column = 0
        self.update(self.attempt)
        self._save_progress()

    def update(self, attempt: Attempt) -> None:
        self._attempts[self.index], self.note = attempt, ""
        if self.index not in self.done and attempt.is_done:
            self.done.add(self.index)
            self._save_progress()

    def see(self, events: Iterable[LessonEvent]) -> None:
        if new := set(events).intersection(self.attempt.step.until) - self.attempt.seen:
            self.update(replace(self.attempt, seen=self.attempt.seen | new))

    def move_row(self, direction: int) -> None:
        self.row = max(0, min(self.row + direction, len(self.rows) - 1))

    def move(self, direction: int) -> None:
        if rows := self.rows:
            row = rows[self.row]
            self.point_at(self.row, max(0, min(row.current + direction, len(row.options) - 1)))

    def point_at(self, row: int, column: int) -> None:
        """Point at an option. A control takes the value at once, and the rest wait for `pick`."""
        attempt, is_new = self.attempt, column != self.rows[row].current
        self.row, self._column = row, column
        if attempt.step.controls and is_new:
            name, values = list(attempt.step.controls.items())[row]
            try:
                self.update(attempt.choosing({**attempt.chosen, name: values[column]}))
            except InputError as error:
                self.note = str(error)

    def pick(self) -> None:
        if self.attempt.question and self.rows:
            self.update(self.attempt.guessing(self._column))

    def edit(self, editor: Editor) -> None:
        """A run of the order that the puzzle had before is dropped."""
        self.update(replace(self.attempt, editor=editor, runs=()))

    def start_over(self) -> None:
        self._attempts[self.index] = Attempt.of(self.attempt.step)
        self.go_to(self.index)

    def hint(self) -> None:
        if (puzzle := self.attempt.puzzle) and (editor := self.attempt.editor):
            self.edit(puzzle.hinted(editor))

    def _save_progress(self) -> None:
        try:
            save_progress({self.lesson.name: self.place})
        except InputError as error:
            self.warning = str(error)
