"""Reading a lesson's file. Nothing in it is ever run: figures and checks are looked up by name."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pipetui.errors import InputError, did_you_mean
from pipetui.lessons import checks, templates
from pipetui.lessons.attempt import Attempt, figure_names
from pipetui.lessons.model import (
    Changes,
    Comparison,
    Cursor,
    Event,
    Forecast,
    Lesson,
    Question,
    Rules,
    Step,
)
from pipetui.lessons.pipelines import predict_pipelines
from pipetui.lessons.puzzle import Puzzle
from pipetui.settings.fields import find_field, normal_key
from pipetui.settings.kinds import Integer, Kind, Number
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.profiles import located, parse_axis
from pipetui.settings.toml_files import TomlFile, read_toml
from pipetui.text import listed, quoted

LESSON_VERSION = 1
MAX_STEPS, MAX_CONTROLS, MAX_VALUES, MAX_CHARACTERS = 50, 2, 10, 500
_LESSON_KEYS = ("title", "summary", "pairs", "settings", "step")
_CHECKS = ("until", "guess", "puzzle")
_STEP_KEYS = ("text", "task", "after", "settings", "versus", "controls", "cursor", "charts")
_TYPES = {str: "text in quotes", bool: "true or false", list: "a list", dict: "a table"}
Value = TypeVar("Value")


class _Table:
    """One of the file's tables, whose mistakes are raised with their lines."""

    def __init__(
        self, file: TomlFile, raw: Mapping[str, Any], *path: str | int, keys: Collection[str] = ()
    ) -> None:
        self.file, self._path = file, path
        self._spelt = {normal_key(key): key for key in raw}
        self.values = {name: raw[key] for name, key in self._spelt.items()}
        for name in self.values:
            if keys and name not in keys:
                hint = did_you_mean(name, keys) or f" The keys are {listed(keys, 'and')}."
                raise self.mistake(f"there is no key called {quoted(name)} here.{hint}", name)

    def mistake(self, problem: object, name: str = "", quote: str = "") -> InputError:
        keys = [self._spelt[name]] if name in self._spelt else []
        return self.file.mistake(problem, *self._path, *keys, quote=quote)

    @contextmanager
    def at(self, name: str, opening: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.mistake(f"{opening}{error}", name) from None

    def get(self, name: str, kind: type[Value], default: Value | None = None) -> Value:
        """With no default, the key must be there."""
        if (value := self.values.get(name, default)) is None:
            raise self.mistake(f"{name} is missing.")
        if not isinstance(value, kind):
            raise self.mistake(f"{name} must be {_TYPES[kind]}, not {quoted(value)}.", name)
        return value

    def words(self, name: str, default: str | None = None) -> str:
        words = " ".join(self.get(name, str, default).split())
        if len(words) > MAX_CHARACTERS or (default is None and not words):
            problem = f"{name} must have 1 to {MAX_CHARACTERS} characters, not {len(words):,}."
            raise self.mistake(problem, name)
        return words

    def texts(self, name: str) -> list[str]:
        given = self.values.get(name)
        texts = [given] if isinstance(given, str) else self.get(name, list)
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise self.mistake(f"{name} must be text in quotes, or a list of such.", name)
        return [" ".join(text.split()) for text in texts]

    def number(self, name: str, kind: Kind, default: float | None = None) -> Any:
        if default is None and name not in self.values:
            raise self.mistake(f"{name} is missing.")
        with self.at(name, f"{name} "):
            return kind.parse(self.values.get(name, default))

    def table(self, name: str, keys: Collection[str] = ()) -> "_Table":
        raw = self.get(name, dict, {})
        return _Table(self.file, raw, *self._path, self._spelt.get(name, name), keys=keys)

    def changes(self, name: str) -> Changes:
        table, changes = self.table(name), {}
        for key, raw in table.values.items():
            with table.at(key):
                field = find_field(key, FIELDS)
                changes[key] = located(field, field.parse(raw), self.file.path.parent)
                Settings().updated(changes)
        return changes


def load_lesson(path: Path, number: int | None = None) -> Lesson:
    file = read_toml(path, LESSON_VERSION)
    if "step" not in map(normal_key, file.document):
        raise InputError(f"{path} is not a lesson: it has no [[step]].")
    top = _Table(file, file.document, keys=_LESSON_KEYS)
    raw = top.values["step"]
    if not (isinstance(raw, list) and raw and all(isinstance(step, dict) for step in raw)):
        raise top.mistake("each step must begin with [[step]].", "step")
    if len(raw) > MAX_STEPS:
        raise file.mistake(f"a lesson has at most {MAX_STEPS} steps.", "step", MAX_STEPS)
    title, summary = top.words("title"), top.words("summary", "")
    settings, pairs = Settings().updated(top.changes("settings")), PLAN_FIELDS["pairs"]
    steps = tuple(
        _read_step(_Table(file, step, "step", index, keys=(*_STEP_KEYS, *_CHECKS)), settings)
        for index, step in enumerate(raw)
    )
    return Lesson(
        path, title, summary, steps, top.number("pairs", pairs.kind, pairs.default), number
    )


def _read_step(table: _Table, settings: Settings) -> Step:
    given = [name for name in _CHECKS if name in table.values]
    if len(given) > 1:
        raise table.mistake(f"a step has only one of {listed(_CHECKS, 'and')}.", given[1])
    step = Step(
        settings.updated(table.changes("settings")),
        table.words("text"),
        table.words("task", None if given else ""),
        table.words("after", ""),
        table.changes("versus") if "versus" in table.values else None,
        charts=table.get("charts", bool, False),
    )
    with table.at("settings"):
        predict_pipelines(step.settings, None)
    with table.at("versus"):
        predict_pipelines(step.settings, step.versus)
    if "controls" in table.values:
        if given and given != ["until"]:
            raise table.mistake(f"a step with a {given[0]} has no controls.", "controls")
        step = replace(step, controls=_read_controls(table.table("controls"), step))
    if "cursor" in table.values:
        if given == ["puzzle"]:
            raise table.mistake("a puzzle has no cursor.", "cursor")
        step = replace(step, cursor=_read_cursor(table.table("cursor", Cursor._fields), step))
    if given:
        step = _READERS[given[0]](table, step)
    for name in ("text", "task", "after"):
        _check_figures(table, name, figure_names(step, is_done=name == "after"))
    return step


def _read_controls(table: _Table, step: Step) -> dict[str, tuple[object, ...]]:
    controls, folder = {}, table.file.path.parent
    for name, raw in table.values.items():
        with table.at(name):
            field = find_field(name, FIELDS)
            values = controls[name] = tuple(
                located(field, x, folder) for x in parse_axis(field, raw)
            )
            if len(controls) > MAX_CONTROLS or len(values) > MAX_VALUES:
                raise InputError(
                    f"a step has at most {MAX_CONTROLS} controls, of {MAX_VALUES} values each."
                )
            if getattr(step.settings, name) not in values:
                raise InputError(f"set {name} to one of these values, for the step to open on.")
            for value in values:
                predict_pipelines(step.settings.updated({name: value}), step.versus)
    return controls


def _read_cursor(table: _Table, step: Step) -> Cursor:
    last = predict_pipelines(step.settings, None)[0].schedule.processes - 1
    return Cursor(table.number("rank", Integer(0, last), 0), table.number("time", Number(), 0))


def _read_until(table: _Table, step: Step) -> Step:
    texts, names = table.texts("until"), figure_names(step, is_done=False)
    with table.at("until"):
        until = tuple(checks.parse_check(text, names) for text in texts)
        attempt = Attempt.of(replace(step, until=until))
        if Event.RACE in until and not attempt.can_race:
            raise InputError("a race needs a versus, with the same P and device.")
        if any(isinstance(check, Comparison) for check in until) and not step.controls:
            raise InputError("a comparison needs controls, or its figure can never change.")
        if attempt.is_done:
            raise InputError("this check is met already when the step opens.")
    return attempt.step


def _read_guess(step_table: _Table, step: Step) -> Step:
    is_forecast = "figure" in step_table.table("guess").values
    table = step_table.table("guess", (Forecast if is_forecast else Question)._fields)
    names = figure_names(step, is_done=False)
    if is_forecast:
        figure, then = table.words("figure"), table.changes("then")
        with table.at("figure"):
            if figure not in names or checks.is_word(figure):
                raise checks.unknown_figure(figure, [x for x in names if not checks.is_word(x)])
        with table.at("then"):
            if not then:
                raise InputError("then must give the settings that change.")
            predict_pipelines(step.settings.updated(then), step.versus)
        return replace(step, guess=Forecast(figure, then))
    options = tuple(table.texts("options"))
    if not 2 <= len(options) <= MAX_VALUES or sum(map(len, options)) > MAX_CHARACTERS:
        problem = f"give 2 to {MAX_VALUES} options, of {MAX_CHARACTERS} characters in all."
        raise table.mistake(problem, "options")
    _check_figures(table, "options", names)
    spellings = [option.casefold() for option in options]
    if (answer := table.words("answer")).casefold() not in spellings:
        raise table.mistake(f"{quoted(answer)} is not one of the options.", "answer")
    return replace(step, guess=Question(options, spellings.index(answer.casefold())))


def _read_puzzle(step_table: _Table, step: Step) -> Step:
    table = step_table.table("puzzle", ("memory", "split_backwards"))
    memory = table.number("memory", Integer(1, step.settings.microbatches))
    rules = Rules(memory, table.get("split_backwards", bool, False))
    with step_table.at("puzzle"):
        if step.versus is not None:
            raise InputError("a puzzle has no versus.")
        Puzzle(step.settings, rules).check()
        # Any schedule with one stage per rank shows whether the other settings suit a puzzle.
        settings = predict_pipelines(replace(step.settings, schedule="gpipe"), None)[0].settings
    return replace(step, settings=settings, puzzle=rules)


_READERS = {"until": _read_until, "guess": _read_guess, "puzzle": _read_puzzle}


def _check_figures(table: _Table, key: str, known: Collection[str]) -> None:
    for template in table.texts(key) if key in table.values else ():
        for braces, names in templates.names_in(template):
            for name in names:
                if name not in known:
                    raise table.mistake(checks.unknown_figure(name, known), key, braces)
                if checks.is_word(name) and braces.strip("{ }") != name:
                    raise table.mistake(f"{name} is a word, and cannot be added.", key, braces)
