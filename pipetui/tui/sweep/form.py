"""The sweep's form: schedules to tick, and a list of values for any other setting."""

from dataclasses import dataclass, replace

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import SelectionList

from pipetui.errors import InputError, SettingError
from pipetui.schedules.catalog import SCHEDULE_TYPES, title_of
from pipetui.settings.fields import Field
from pipetui.settings.kinds import ListOf
from pipetui.settings.model import BATCH_KEYS, FIELDS
from pipetui.settings.profiles import Profile, updated_options
from pipetui.settings.sweep_options import SWEEP_FIELDS
from pipetui.sweeps.axes import read_values, values_text, with_lists
from pipetui.text import printable
from pipetui.tui.widgets.form import Form

_LISTED = [name for name in FIELDS if name not in ("schedule", "costs_from")]


@dataclass(frozen=True)
class _Values:
    """Gives any setting a text field. Its lists are read by `with_lists`."""

    metavar: str = "A,B,…"

    def parse(self, raw: object) -> object:
        return raw


def _as_list(field: Field) -> Field:
    how = "Sweep as a; b." if isinstance(field.kind, ListOf) else "Sweep as a, b."
    return replace(field, kind=_Values(), help=f"{how} {field.help}")


class SweepForm(Vertical):
    """Posts Form.Edited for any change."""

    DEFAULT_CSS = """
    SweepForm { height: 1fr; }
    SweepForm SelectionList.panel { height: auto; max-height: 30%; padding: 0 1; }
    """

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.schedules = SelectionList[str](classes="panel", compact=True)
        self.schedules.border_title, self.schedules.border_subtitle = "Schedules", "f adds a CSV"
        fields = [_as_list(FIELDS[name]) for name in _LISTED]
        place = sum(field.section == "pipeline" for field in fields)
        fields[place:place] = SWEEP_FIELDS.values()
        self.fields = Form(fields, _texts(profile))
        self._names: list[str] = []
        self._tick(profile)

    def compose(self) -> ComposeResult:
        yield self.schedules
        yield self.fields

    def fill(self, profile: Profile) -> None:
        self.fields.fill(_texts(profile))
        self._tick(profile)

    def applied_to(self, profile: Profile) -> Profile:
        """A SettingError names the field at fault."""
        texts, values = self.fields.texts(), self.fields.values()
        for name in _LISTED:
            try:
                if texts[name].strip():
                    read_values(FIELDS[name], texts[name])
            except InputError as error:
                raise SettingError(name, str(error)) from None
        edited = with_lists(profile, {name: texts[name] for name in _LISTED})
        ticked = tuple(name for name in self._names if name in self.schedules.selected)
        if not ticked:
            raise InputError("Tick at least one schedule.")
        axes = {**edited.axes, "schedule": ticked}
        if set(ticked) == set(_schedules_of(profile)):
            axes = dict(edited.axes)  # as the profile has them, so that it stays unchanged
        options = updated_options(profile.sweep, {name: values[name] for name in SWEEP_FIELDS})
        return replace(edited, axes=axes, sweep=options)

    def add_file(self, name: str) -> None:
        if name not in self._names:
            self._names.append(name)
            self.schedules.add_option((_prompt(name), name))
        self.schedules.select(name)
        self.schedules.highlighted = self._names.index(name)

    def on_selection_list_selected_changed(self) -> None:
        self.post_message(Form.Edited())

    def _tick(self, profile: Profile) -> None:
        ticked = _schedules_of(profile)
        self._names = list(dict.fromkeys([*SCHEDULE_TYPES, *ticked]))
        with self.schedules.prevent(SelectionList.SelectedChanged):
            self.schedules.clear_options()
            self.schedules.add_options([(_prompt(n), n, n in ticked) for n in self._names])
        self.schedules.highlighted = 0


def _prompt(name: str) -> Text:
    return Text(printable(title_of(name)), no_wrap=True)


def _schedules_of(profile: Profile) -> tuple[str, ...]:
    return profile.axes.get("schedule", (profile.settings.schedule,))


def _texts(profile: Profile) -> dict[str, object]:
    lists = {name: values_text(FIELDS[name], values) for name, values in profile.axes.items()}
    fixed = profile.settings.as_dict()
    if lists.keys() & set(BATCH_KEYS):  # a list for either size replaces both
        fixed.update(dict.fromkeys(BATCH_KEYS))
    return {**vars(profile.sweep), **fixed, **lists}
