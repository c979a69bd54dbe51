"""What a form holds, and what each key does to it."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import groupby

from pipetui.base.errors import InputError, SettingError
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.settings.fields import Field, normal_key
from pipetui.settings.model import chosen_length, size_of
from pipetui.settings.stepping import can_step, stepped
from pipetui.settings.values import Choice, NameOrFile, ScheduleName, Swept, to_text
from pipetui.tui.form.sections import NEEDS_MODEL_OR_GPU


class FormState:
    """A form's texts, folds and cursor.

    The cursor is on a field's name, or on the title of a section that can be folded. With no
    `caret`, typing replaces the field's text. A `locked` field shows a value that comes from
    elsewhere, and keeps its own text for later. `automatic` has the values used for blank fields.
    """

    def __init__(
        self, fields: Iterable[Field], values: Mapping[str, object], folded: Collection[str] = ()
    ) -> None:
        self.fields = {field.name: field for field in fields}
        self._all_sections = {
            title: [field.name for field in group]
            for title, group in groupby(self.fields.values(), lambda field: field.section)
        }
        self.texts = {name: to_text(values.get(name)) for name in self.fields}
        self.foldable, self.folded = set(folded), set(folded)
        self.locked: Mapping[str, str] = {}
        self.automatic: Mapping[str, str] = {}
        self.faulty: str | None = None
        self.caret: int | None = None
        self.cursor = ""
        self.cursor = self.stops[0]

    @property
    def sections(self) -> dict[str, list[str]]:
        """The visible sections, with their fields' names.

        Without a model or a GPU, a section that needs one shows only if it has a changed value,
        the cursor or a fault.
        """
        has_real_model = self.texts.get("model") or self.texts.get("gpu")
        return {
            title: names
            for title, names in self._all_sections.items()
            if has_real_model
            or title not in NEEDS_MODEL_OR_GPU
            or self.changed_in(title)
            or {self.cursor, self.faulty} & {title, *names}
        }

    @property
    def stops(self) -> list[str]:
        """The places that the cursor can be, from top to bottom."""
        stops = []
        for title, names in self.sections.items():
            if title in self.foldable:
                stops.append(title)
            if title not in self.folded:
                stops += names
        return stops

    @property
    def field(self) -> Field | None:
        """The field under the cursor, if it can be changed."""
        return None if self.cursor in self.locked else self.fields.get(self.cursor)

    @property
    def takes_text(self) -> bool:
        return self.field is not None and not self.choices(self.cursor)

    @property
    def hint(self) -> str:
        if not (field := self.fields.get(self.cursor)):
            labels = [self.fields[name].label for name in self.sections[self.cursor]]
            return f"{', '.join(labels[:5])}…"
        built_in = SCHEDULE_TYPES.get(self.texts[field.name])
        return built_in.summary if built_in and field.kind == ScheduleName() else field.help

    def choices(self, name: str) -> list[str]:
        """The values that a field offers. Empty for a field that is typed."""
        field = self.fields[name]
        if not isinstance(field.kind, Choice | NameOrFile):
            return []
        names = field.kind.choices if isinstance(field.kind, Choice) else field.kind.names
        blank = [""] if field.default is None else []
        return list(dict.fromkeys([*blank, *names, self.texts[name]]))

    def is_steppable(self, name: str) -> bool:
        """Whether left and right change this field's value, rather than move a caret."""
        is_number = can_step(self.fields[name], self.texts[name] or self.automatic.get(name, ""))
        has_choices = bool(self.choices(name) or self._swept_choices(name))
        return name not in self.locked and (is_number or has_choices)

    def changed_in(self, title: str) -> int:
        """How many of the section's fields are not at their defaults."""
        return sum(
            self.texts[name]
            not in ("", self.fields[name].blank, to_text(self.fields[name].default))
            for name in self._all_sections[title]
        )

    def values(self) -> dict[str, object]:
        """The parsed values. A SettingError names the first unlocked field that is wrong."""
        values = {}
        for name, field in self.fields.items():
            try:
                values[name] = field.parse(self.texts[name])
            except InputError as error:
                if name not in self.locked:
                    raise SettingError(name, str(error)) from None
        return values

    def labelled(self, message: str) -> str:
        """The message with the form's labels in place of flags and settings' names.

        A name that is also an ordinary word is replaced only where it opens a sentence.
        """

        def label(match: re.Match[str]) -> str:
            field = self.fields.get(normal_key(match[0].removeprefix("--")))
            opens = match.start() == 0 or message[match.start() - 2 : match.start()] in (". ", ": ")
            is_flag = match[0].startswith("--")
            return field.label if field and (opens or is_flag or "_" in field.name) else match[0]

        return re.sub(r'"[^"]*"|(?<![\w/.-])(--[a-z-]+|[a-z_]+)(?![\w/-]|\.\w)', label, message)

    def follow_model(self, previous: str) -> None:
        """Fill in a newly chosen model's size. A bad model is reported elsewhere."""
        with suppress(InputError):
            length = self.fields["sequence_length"].parse(self.texts["sequence_length"])
            size = size_of(self.texts["model"] or None, chosen_length(previous or None, length))
            self.texts |= {name: to_text(size[name]) for name in size.keys() & self.texts.keys()}

    def go_to(self, stop: str) -> None:
        self.cursor, self.caret = stop, None
        if stop in self.fields:
            self.folded.discard(self.fields[stop].section)

    def move(self, count: int) -> bool:
        """Move the cursor by `count` stops. False if that would pass either end."""
        stops = self.stops
        place = stops.index(self.cursor) + count
        if not 0 <= place < len(stops):
            return False
        self.go_to(stops[place])
        return True

    def fold(self, *, shut: bool) -> None:
        if shut:
            self.folded.add(self.cursor)
        else:
            self.folded.discard(self.cursor)

    def step(self, direction: int) -> None:
        name = self.cursor
        if name in self.sections:
            self.fold(shut=direction < 0)
        elif not (field := self.field):
            return
        elif choices := self.choices(name) or self._swept_choices(name):
            self.texts[name] = choices[(choices.index(self.texts[name]) + direction) % len(choices)]
            self.caret = None
        elif self.is_steppable(name):
            shown = {
                each: text or self.automatic.get(each, "") for each, text in self.texts.items()
            }
            self.texts[name], self.caret = stepped(field, shown, direction), None
        else:
            self.place_caret(self._caret_or_end + direction)

    def _swept_choices(self, name: str) -> list[str]:
        """A sweep's field takes text, and steps through its choices while it holds just one."""
        kind = self.fields[name].kind
        if isinstance(kind, Swept) and isinstance(kind.item, Choice):
            return list(kind.item.choices) if self.texts[name] in kind.item.choices else []
        return []

    def place_caret(self, place: int) -> None:
        self.caret = max(0, min(place, len(self.texts[self.cursor])))

    def insert(self, typed: str) -> None:
        text = "" if self.caret is None else self.texts[self.cursor]
        at = self.caret or 0
        self.texts[self.cursor], self.caret = text[:at] + typed + text[at:], at + len(typed)

    def erase(self, count: int) -> None:
        """Erase `count` characters after the caret, or before the caret if negative."""
        text, at = self.texts[self.cursor], self._caret_or_end
        start, end = sorted((at, max(0, at + count)))
        self.texts[self.cursor], self.caret = text[:start] + text[end:], start

    @property
    def _caret_or_end(self) -> int:
        return len(self.texts[self.cursor]) if self.caret is None else self.caret
