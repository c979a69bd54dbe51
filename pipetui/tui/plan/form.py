"""The Plan tab's form: P, M and the costs from the profile's settings, the rest from [plan]."""

from dataclasses import replace

from pipetui.errors import SettingError
from pipetui.settings.kinds import Choice
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.plan_options import MODEL, PLAN_FIELDS, TYPED, PlanOptions
from pipetui.settings.profiles import Profile
from pipetui.tui.widgets.form import Form

TIMELINE = "timeline"
_TYPED_COSTS = ("layer_costs", *(name for name in FIELDS if FIELDS[name].section == "costs"))
_SECTIONS = {
    "request": ("processes", "microbatches", "memory"),
    "costs": ("costs_from", *_TYPED_COSTS),
    "pins": ("schedule", "virtual_stages", "placement", "split"),
    "budget": ("time_limit", "pairs"),
}
# A profile cannot name a timeline, so only the form has that choice.
_COSTS_FROM = replace(
    PLAN_FIELDS["costs_from"],
    kind=Choice((TYPED, MODEL, TIMELINE)),
    help="typed: the figures below. model: measured on real ranks. timeline: press u on any "
    "measured timeline.",
)
_FIELDS = {
    name: replace({**FIELDS, **PLAN_FIELDS, "costs_from": _COSTS_FROM}[name], section=section)
    for section, names in _SECTIONS.items()
    for name in names
}


def _values_of(profile: Profile) -> dict[str, object]:
    return {
        name: getattr(profile.plan if name in PLAN_FIELDS else profile.settings, name)
        for name in _FIELDS
    }


class PlanForm(Form):
    def __init__(self, profile: Profile) -> None:
        super().__init__(_FIELDS.values(), _values_of(profile))

    @property
    def costs_from(self) -> str:
        return self.texts()["costs_from"]

    def show_profile(self, profile: Profile, *, from_timeline: bool) -> None:
        self.fill(_values_of(profile) | ({"costs_from": TIMELINE} if from_timeline else {}))
        self.lock_unused_costs()

    def lock_unused_costs(self) -> None:
        self.overrule(dict.fromkeys(() if self.costs_from == TYPED else _TYPED_COSTS, "measured"))

    def applied_to(self, profile: Profile) -> tuple[Settings, PlanOptions]:
        """Raises a SettingError for the first field that is wrong."""
        try:
            values = self.values()
        except SettingError as error:
            if error.setting in _TYPED_COSTS and self.costs_from != TYPED:
                message = f"{error} Set Costs from to typed to mend it."
                raise SettingError("costs_from", message) from None
            raise
        if self.costs_from == TIMELINE:
            values["costs_from"] = profile.plan.costs_from
        options = {name: values.pop(name) for name in PLAN_FIELDS}
        return profile.settings.updated(values), replace(profile.plan, **options)
