"""The sweep's form: schedules to tick, and a list of values for any other setting."""

from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Vertical

from pipetui.base.errors import InputError, SettingError
from pipetui.jobs.preview import automatic_values
from pipetui.schedules.catalog import CLASSIC
from pipetui.settings.fields import Field
from pipetui.settings.model import BATCH_KEYS, FIELDS, GPU_FIELDS
from pipetui.settings.profiles import Profile, updated_options
from pipetui.settings.sweep_options import SWEEP_FIELDS
from pipetui.settings.values import ListOf, Swept
from pipetui.sweeps.axes import read_values, values_text, with_lists
from pipetui.tui.form.settings_form import FOLDED, arranged
from pipetui.tui.form.widget import Form
from pipetui.tui.widgets.tick_list import TickList

_LISTED = [name for name in FIELDS if name not in ("schedule", "costs_from", *GPU_FIELDS)]
_PAIRING = "Pairing"


def _as_list(field: Field) -> Field:
    marks = "semicolons" if isinstance(field.kind, ListOf) else "commas"
    how = f"To sweep it, list values with {marks}."
    return replace(field, kind=Swept(field.kind), help=f"{field.help} {how}")


def as_swept(profile: Profile) -> Profile:
    """A profile with no lists of its own sweeps the three classic schedules, and its own."""
    names = tuple(dict.fromkeys([*CLASSIC, profile.settings.schedule]))
    return profile if profile.axes else replace(profile, axes={"schedule": names})


class SweepForm(Vertical):
    """Posts Form.Edited for any change."""

    DEFAULT_CSS = "SweepForm { height: 1fr; }"

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.schedules = TickList[str]("Schedules")
        fields = arranged(_as_list(FIELDS[name]) for name in _LISTED)
        fields += [replace(field, section=_PAIRING) for field in SWEEP_FIELDS.values()]
        self.fields = Form(fields, _texts(profile), (*FOLDED, _PAIRING))
        self._first_profile = profile

    def compose(self) -> ComposeResult:
        yield self.schedules
        yield self.fields

    def on_mount(self) -> None:
        self.fill(self._first_profile)

    def fill(self, profile: Profile) -> None:
        self.fields.fill(_texts(profile))
        self.show_automatic(profile)
        self.schedules.list_schedules(_schedules_of(as_swept(profile)))

    def show_automatic(self, profile: Profile) -> None:
        """What blank fields come to, while no other list makes that differ from row to row."""
        is_one = set(profile.axes) <= {"schedule"}
        self.fields.annotate({}, automatic_values(profile.settings) if is_one else {})

    def applied_to(self, profile: Profile) -> Profile:
        """A SettingError names the field at fault."""
        texts, values = self.fields.state.texts, self.fields.state.values()
        for name in _LISTED:
            try:
                if texts[name].strip():
                    read_values(FIELDS[name], texts[name])
            except InputError as error:
                raise SettingError(name, str(error)) from None
        edited = with_lists(profile, {name: texts[name] for name in _LISTED})
        if not (ticked := tuple(self.schedules.ticked)):
            raise InputError("Tick at least one schedule.")
        # Where the profile already implies these schedules, it is not made to list them.
        if set(ticked) != set(_schedules_of(as_swept(edited))):
            edited = replace(edited, axes={**edited.axes, "schedule": ticked})
        options = updated_options(profile.sweep, {name: values[name] for name in SWEEP_FIELDS})
        return replace(edited, sweep=options)

    def on_selection_list_selected_changed(self) -> None:
        self.post_message(Form.Edited())


def _schedules_of(profile: Profile) -> tuple[str, ...]:
    return profile.axes.get("schedule", (profile.settings.schedule,))


def _texts(profile: Profile) -> dict[str, object]:
    lists = {name: values_text(FIELDS[name], values) for name, values in profile.axes.items()}
    fixed = profile.settings.as_dict()
    if lists.keys() & set(BATCH_KEYS):  # a list for either size replaces both
        fixed.update(dict.fromkeys(BATCH_KEYS))
    return {**vars(profile.sweep), **fixed, **lists}
