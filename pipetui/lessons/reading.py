"""Reading a lesson's file. Nothing in it is ever run: figures and checks are looked up by name."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from pipetui.base.errors import InputError, SettingError
from pipetui.base.text import listed, quoted
from pipetui.lessons import checks, templates
from pipetui.lessons.attempt import Attempt
from pipetui.lessons.figures import find_number, goal_of
from pipetui.lessons.model import Cursor, Forecast, Lesson, LessonEvent, LessonStep, Question, Rules
from pipetui.lessons.puzzle import NAME, Puzzle
from pipetui.schedules import catalog
from pipetui.schedules.csv_format import read_csv
from pipetui.schedules.schedule import Schedule
from pipetui.settings.fields import normal_key
from pipetui.settings.model import BY_LETTER, FIELDS, MODEL, SECTIONS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.profiles import read_axis, read_value
from pipetui.settings.toml_files import MAX_CHARACTERS, TomlTable, read_toml
from pipetui.settings.values import Integer, Number, to_text

LESSON_VERSION = 1
MAX_STEPS, MAX_CONTROLS, MAX_VALUES = 50, 2, 10
_LESSON_KEYS = ("title", "summary", "pairs", "divide_costs", "settings", "step")
_TEXTS = ("text", "task", "after")
_CHECKS = ("until", "guess", "puzzle")
_STEP_KEYS = (*_TEXTS, *_CHECKS, "settings", "versus", "controls", "cursor", "charts")


def load_lesson(path: Path, number: int | None = None) -> Lesson:
    top = read_toml(path, LESSON_VERSION, _name_of)
    if not top.values or any(key in SECTIONS for key in top.spellings.values()):
        raise InputError(f"{path} is not a lesson: that has a title, and each step a [[step]].")
    top.allow_only(_LESSON_KEYS)
    raw = top.values.get("step")
    if not (isinstance(raw, list) and raw and all(isinstance(step, dict) for step in raw)):
        raise top.mistake("a lesson needs steps, and each begins with [[step]].", "step")
    if len(raw) > MAX_STEPS:
        raise top.mistake(f"a lesson has at most {MAX_STEPS} steps.", "step", MAX_STEPS)
    title, summary = top.text("title"), top.text("summary", "")
    pairs = top.number("pairs", PLAN_FIELDS["pairs"].kind, PLAN_FIELDS["pairs"].default)
    steps = tuple(
        _read_step(top.table("step", _STEP_KEYS, index), top) for index in range(len(raw))
    )
    return Lesson(path, title, summary, steps, pairs, number)


def _name_of(key: str) -> str:
    """The name that a key stands for. P, M and v stand for their settings."""
    name = normal_key(key)
    return BY_LETTER.get(name, name)


def _read_settings(table: TomlTable, read: Callable[..., object]) -> dict[str, Any]:
    return table.read_fields(FIELDS, partial(read, table.folder), refuse_tables=True)


def _read_changes(table: TomlTable) -> dict[str, Any]:
    changes = _read_settings(table, read_value)
    with table.at():
        Settings().updated(changes)
    return changes


def _read_step(table: TomlTable, top: TomlTable) -> LessonStep:
    given = [name for name in _CHECKS if name in table]
    if len(given) > 1:
        raise table.mistake(f"a step has only one of {listed(_CHECKS, 'and')}.", given[1])
    step = _read_pipelines(table, top, table.text("task", None if given else ""))
    if "controls" in table:
        if given and given != ["until"]:
            raise table.mistake(f"a step with a {given[0]} has no controls.", "controls")
        step = replace(step, controls=_read_controls(table.table("controls"), step))
    if "cursor" in table:
        if given == ["puzzle"]:
            raise table.mistake("a puzzle has no cursor.", "cursor")
        step = replace(step, cursor=_read_cursor(table.table("cursor", Cursor._fields), step))
    if given:
        step = _READERS[given[0]](table, step)
    elif step.after:
        raise table.mistake(f"after needs {listed(_CHECKS)}, or it is never shown.", "after")
    if step.charts and LessonEvent.RUN not in step.until:
        raise table.mistake('charts needs until = "run".', "charts")
    for name in _TEXTS:
        _check_figures(table, name, step)
    return step


def _read_pipelines(table: TomlTable, top: TomlTable, task: str) -> LessonStep:
    shared, own = top.table("settings"), table.table("settings")
    step = LessonStep(
        Settings().updated(_read_changes(shared)).updated(_read_changes(own)),
        table.text("text"),
        task,
        table.text("after", ""),
        charts=table.get("charts", bool, False),
        divide_costs=top.get("divide_costs", bool, False),
    )
    try:
        Attempt.of(step)
    except InputError as error:
        name = error.setting if isinstance(error, SettingError) else "schedule"
        raise (own if own.values else shared).mistake(error, name) from None
    if "versus" in table:
        step = replace(step, versus=_read_changes(table.table("versus")))
        with table.at("versus"):
            Attempt.of(step)
    return step


def _read_controls(table: TomlTable, step: LessonStep) -> dict[str, tuple[object, ...]]:
    controls = _read_settings(table, read_axis)
    for count, (name, values) in enumerate(controls.items(), start=1):
        with table.at(name):
            if count > MAX_CONTROLS or len(values) > MAX_VALUES:
                raise InputError(
                    f"a step has at most {MAX_CONTROLS} controls, of {MAX_VALUES} values each."
                )
            if (opening := getattr(step.settings, name)) not in values:
                raise InputError(
                    f"the step opens with {name} {to_text(opening) or 'unset'}, which is not among "
                    f"these values: add it, or set {name} in the step's settings."
                )
            for value in values:
                Attempt.of(step, {name: value})
    return controls


def _read_cursor(table: TomlTable, step: LessonStep) -> Cursor:
    timeline = Attempt.of(step).timelines[0]
    scale = 1e3 if step.settings.costs_from == MODEL else 1
    rank = table.number("rank", Integer(0, timeline.processes - 1), 0)
    return Cursor(rank, table.number("time", Number(0, timeline.extent * scale), 0) / scale)


def _every_choice(step: LessonStep) -> Iterator[Attempt]:
    for values in product(*step.controls.values()):
        with suppress(InputError):
            yield Attempt.of(step, dict(zip(step.controls, values, strict=True)))


def _read_until(table: TomlTable, step: LessonStep) -> LessonStep:
    texts = table.texts("until")
    with table.at("until"):
        if len(texts) > MAX_VALUES:
            raise InputError(f"a step has at most {MAX_VALUES} checks.")
        step = replace(step, until=tuple(checks.parse_check(text, step) for text in texts))
        if LessonEvent.RACE in step.until and not all(
            each.can_race for each in _every_choice(step)
        ):
            raise InputError("a race needs a versus, with the same P and device.")
        if Attempt.of(step).is_done:
            raise InputError("this check is met already when the step opens.")
        if not any(
            all(map(each.meets, step.comparisons))
            and checks.impossible_on(each.timelines).isdisjoint(step.until)
            for each in _every_choice(step)
        ):
            opening = Attempt.of(step)
            figures = [
                f" {check.figure} opens at {opening.figure(check.figure)}, and its goal is "
                f"{goal_of(opening, check)}."
                for check in step.comparisons
            ]
            raise InputError("no choice of the step's controls can meet this." + "".join(figures))
    return step


def _read_guess(step_table: TomlTable, step: LessonStep) -> LessonStep:
    if "figure" in step_table.get("guess", dict, {}):
        table = step_table.table("guess", Forecast._fields)
        figure, then = table.text("figure"), _read_changes(table.table("then"))
        with table.at("figure"):
            find_number(figure, step)
        with table.at("then"):
            if not then:
                raise InputError("then must give the settings that change.")
            Attempt.of(step, then)
        return replace(step, guess=Forecast(figure, then))
    table = step_table.table("guess", Question._fields)
    options = tuple(table.texts("options"))
    if not 2 <= len(options) <= MAX_VALUES or sum(map(len, options)) > MAX_CHARACTERS:
        problem = f"give 2 to {MAX_VALUES} options, of {MAX_CHARACTERS} characters in all."
        raise table.mistake(problem, "options")
    _check_figures(table, "options", step)
    spellings = [option.casefold() for option in options]
    if (answer := table.text("answer")).casefold() not in spellings:
        problem = f"answer must repeat one of the options, and {quoted(answer)} is none of them."
        raise table.mistake(problem, "answer")
    return replace(step, guess=Question(options, spellings.index(answer.casefold())))


def _read_puzzle(step_table: TomlTable, step: LessonStep) -> LessonStep:
    table = step_table.table("puzzle", Rules._fields)
    memory = table.number("memory", Integer(1, step.settings.microbatches))
    rules = Rules(memory, table.get("split_backwards", bool, False))
    if "start" in table:
        rules = rules._replace(start=_read_start(table, step.settings))
    with step_table.at("puzzle"):
        if step.versus is not None or step.divide_costs:
            raise InputError("a puzzle has no versus, and no divide_costs.")
        Puzzle(step.settings, rules).check()
        # Any schedule with one stage per rank shows whether the other settings suit a puzzle.
        step = replace(step, settings=replace(step.settings, schedule="gpipe"), puzzle=rules)
        Attempt.of(step)
    return step


def _read_start(table: TomlTable, settings: Settings) -> Schedule:
    """A built-in schedule's name, or the rows of a CSV. These may deadlock."""
    rows = table.texts("start")
    with table.at("start"):
        if len(rows) == 1 and "," not in rows[0]:
            name = catalog.find_type(rows[0]).name
            return catalog.build(name, settings.processes, settings.microbatches)
        parsed = read_csv("\n".join(rows), NAME, allow_deadlock=True)
        if parsed.schedule is None:
            raise InputError(f"in start, {parsed.faults[0]}.")
        return parsed.schedule


_READERS = {"until": _read_until, "guess": _read_guess, "puzzle": _read_puzzle}


def _check_figures(table: TomlTable, key: str, step: LessonStep) -> None:
    for template in table.texts(key) if key in table else ():
        for braces in templates.braces_in(template):
            with table.at(key, quote=braces):
                templates.check(braces, step, is_after=key == "after")
