"""The form for a profile's settings."""

from collections.abc import Iterable

from pipetui.errors import SettingError
from pipetui.settings.model import BATCH_KEYS, FIELDS, Settings
from pipetui.tui.widgets.form import Form


class SettingsForm(Form):
    def __init__(self, settings: Settings, names: Iterable[str] = FIELDS) -> None:
        super().__init__((FIELDS[name] for name in names), settings.as_dict())

    def applied_to(self, settings: Settings) -> Settings:
        """Raises a SettingError for the first field that is wrong."""
        values = self.values()
        if all(values.get(size) for size in BATCH_KEYS):
            raise SettingError("batch_size", "Give a batch size or a microbatch size, not both.")
        return settings.updated(values)
