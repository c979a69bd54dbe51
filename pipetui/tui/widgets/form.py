"""A form made from declared fields."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input, Select, Static

from pipetui.errors import InputError, SettingError
from pipetui.schedules.catalog import SCHEDULE_TYPES, title_of
from pipetui.settings.fields import Field
from pipetui.settings.kinds import Choice, ScheduleName, to_text
from pipetui.text import printable
from pipetui.tui.picker import pick_schedule

_BROWSE = "\0browse"


class Chooser(Select[str], inherit_bindings=False):
    """Left and right flip through the choices, which leaves up and down to the form."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,space", "show_overlay", "Choose", key_display="enter"),
        Binding("left", "flip(-1)", "Flip", key_display="←→", priority=True),
        Binding("right", "flip(1)", show=False, priority=True),
    ]

    def __init__(self, field: Field, value: str) -> None:
        self._field = field
        self._choices = self._choices_with(value)
        super().__init__(
            self._labelled(), value=value, allow_blank=False, compact=True, name=field.name
        )

    def choose(self, value: str) -> None:
        if value not in self._choices:
            self._choices = self._choices_with(value)
            self.set_options(self._labelled())
        self.value = value

    def action_flip(self, direction: int) -> None:
        choices = [choice for choice in self._choices if choice != _BROWSE]
        if self.value in choices:
            self.value = choices[(choices.index(str(self.value)) + direction) % len(choices)]

    def _choices_with(self, value: str) -> list[str]:
        kind = self._field.kind
        choices = [*kind.choices] if isinstance(kind, Choice) else [*SCHEDULE_TYPES, _BROWSE]
        return list(dict.fromkeys([*[""] * (self._field.default is None), *choices, value]))

    def _labelled(self) -> list[tuple[Text, str]]:
        special = {"": self._field.blank, _BROWSE: "CSV file…"}
        return [
            (Text(special.get(choice) or printable(title_of(choice)), no_wrap=True), choice)
            for choice in self._choices
        ]


class Form(Vertical):
    """Fields under their sections' headings, with the focused one's explanation beneath."""

    BINDINGS: ClassVar[list[BindingType]] = [
        # With priority, so that keys arriving in a burst over SSH land in the right field.
        Binding("up", "move(-1)", show=False, priority=True),
        Binding("down", "move(1)", show=False, priority=True),
    ]

    class Edited(Message):
        """The user changed a field."""

    def __init__(self, fields: Iterable[Field], values: Mapping[str, object]) -> None:
        """A field with no value in `values` starts blank."""
        super().__init__()
        self._fields = {field.name: field for field in fields}
        self._texts = {name: to_text(values.get(name)) for name in self._fields}
        self._controls: dict[str, Input | Chooser] = {}
        self._locked: dict[str, str] = {}
        self._hint = Static(classes="hint")
        self._explained = next(iter(self._fields))

    def compose(self) -> ComposeResult:
        with Vertical(classes="fields"):
            for section, group in groupby(self._fields.values(), lambda field: field.section):
                fields = list(group)
                with Vertical(classes="section") as box:
                    box.border_title = section.capitalize()
                    # One widget for all the labels: each widget slows start-up and every layout.
                    labels = "\n".join(field.label for field in fields)
                    yield Static(labels, classes="labels", markup=False)
                    yield from map(self._make_control, fields)
        yield self._hint
        self._explain(self._explained)

    def texts(self) -> dict[str, str]:
        """What has been typed."""
        return dict(self._texts)

    def values(self) -> dict[str, object]:
        """Parsed; a SettingError names the first field that does not parse."""
        values = {}
        for name, field in self._fields.items():
            try:
                values[name] = field.parse(self._texts[name])
            except InputError as error:
                raise SettingError(name, str(error)) from None
        return values

    def fill(self, values: Mapping[str, object]) -> None:
        """Show these values, without an Edited message."""
        for name in values.keys() & self._fields.keys():
            self._texts[name] = to_text(values[name])
            self._show(name)
        self._explain(self._explained)

    def overrule(self, values: Mapping[str, object]) -> None:
        """Show values that come from elsewhere, read-only, until the next call."""
        before, self._locked = self._locked, {name: to_text(v) for name, v in values.items()}
        for name in before.keys() | values.keys():
            self._controls[name].disabled = name in values
            self._show(name)

    def mark(self, problem: Exception | None) -> None:
        """Highlight the field that a SettingError names, and no other."""
        faulty = problem.setting if isinstance(problem, SettingError) else None
        for name, control in self._controls.items():
            if control.has_class("-faulty") != (name == faulty):
                control.toggle_class("-faulty")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """An open list of choices keeps the arrow keys."""
        return action != "move" or isinstance(self.app.focused, Input | Chooser)

    def action_move(self, direction: int) -> None:
        (self.screen.focus_next if direction > 0 else self.screen.focus_previous)()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.name in self._fields:
            self._explain(event.widget.name)

    @on(Input.Changed)
    @on(Select.Changed)
    def _changed(self, event: Input.Changed | Select.Changed) -> None:
        event.stop()
        name, text = str(event.control.name), str(event.control.value)
        if text == _BROWSE:
            self._show(name)
            self._browse(name)
        elif text != self._texts[name] and name not in self._locked:
            self._edit(name, text)

    def _edit(self, name: str, text: str) -> None:
        self._texts[name] = text
        self._show(name)
        if self._fields[name].kind == ScheduleName():
            self._explain(name)
        self.post_message(self.Edited())

    def _browse(self, name: str) -> None:
        pick_schedule(self.app, lambda path: self._edit(name, path))

    def _make_control(self, field: Field) -> Input | Chooser:
        text = self._texts[field.name]
        if isinstance(field.kind, ScheduleName | Choice):
            self._controls[field.name] = Chooser(field, text)
        else:
            placeholder = field.blank or to_text(field.default)
            # Made compact by the stylesheet: `compact=True` styles each one twice over.
            self._controls[field.name] = Input(text, placeholder, name=field.name)
        return self._controls[field.name]

    def _show(self, name: str) -> None:
        control, text = self._controls.get(name), self._locked.get(name, self._texts[name])
        if isinstance(control, Chooser):
            control.choose(text)
        elif control and control.value != text:
            control.value = text

    def _explain(self, name: str) -> None:
        self._explained, field = name, self._fields[name]
        is_schedule = isinstance(field.kind, ScheduleName)
        built_in = SCHEDULE_TYPES.get(self._texts[name]) if is_schedule else None
        self._hint.update(Text(built_in.summary if built_in else field.help), layout=False)
