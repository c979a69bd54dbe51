"""The settings' form: what a student needs comes first, and the rest folds away."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from pipetui.jobs.shape import fixed_by_schedule, without_fixed
from pipetui.settings.fields import Field
from pipetui.settings.model import BATCH_KEYS, COST_ROWS, FIELDS, SHAPE, Settings
from pipetui.settings.uneven import COSTS, LENGTHS, SPREAD
from pipetui.tui.form.sections import GPU_SECTIONS
from pipetui.tui.form.widget import Form

_SECTIONS = {
    "Pipeline": ("schedule", *SHAPE),
    "Model": ("layers", "heads", "dim"),
    **GPU_SECTIONS,
    "Training": ("sequence_length", SPREAD, LENGTHS, "vocab_size", *BATCH_KEYS, "steps", "warmup"),
    "Costs": ("costs_from", *COST_ROWS, COSTS),
}
_REST = "Advanced"
FOLDED = (*GPU_SECTIONS, "Training", "Costs", _REST)


def arranged(fields: Iterable[Field]) -> list[Field]:
    """The fields, sorted into the form's sections, which differ from a profile's tables."""
    left = {field.name: field for field in fields}
    placed = [
        replace(left.pop(name), section=title)
        for title, names in _SECTIONS.items()
        for name in names
        if name in left
    ]
    return placed + [replace(field, section=_REST) for field in left.values()]


class SettingsForm(Form):
    """A form of settings. The typed v is kept while a schedule with a fixed v is chosen."""

    def __init__(self, settings: Settings, names: Collection[str] = FIELDS) -> None:
        fields = arranged(FIELDS[name] for name in names)
        super().__init__(fields, without_fixed(settings).as_dict(), FOLDED)

    def show(self, settings: Settings) -> None:
        fixed = fixed_by_schedule(settings)
        self.fill({name: value for name, value in settings.as_dict().items() if name not in fixed})

    def read(self, settings: Settings) -> Settings:
        """`settings`, updated with the form's values. Raises SettingError."""
        return settings.updated(self.state.values())
