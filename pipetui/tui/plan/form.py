"""The Plan tab's form: the profile's own P, M, model and costs, and the rest from [plan]."""

from dataclasses import replace

from pipetui.planner.sources import TIMELINE, source_of
from pipetui.settings.kinds import Choice
from pipetui.settings.model import COST_FIELDS, FIELDS, MODEL, TYPED
from pipetui.settings.plan_options import PLAN_FIELDS, TYPED_COSTS
from pipetui.settings.preview import automatic_values
from pipetui.settings.profiles import Profile, updated_options
from pipetui.tui.form.widget import Form

_SECTIONS = {
    "Pipeline": ("processes", "microbatches", "memory"),
    "Model": ("layers", "heads", "dim"),
    "Costs": ("costs_from", "layer_costs", "layer_memory", *COST_FIELDS),
    "Pins": ("schedule", "virtual_stages", "placement", "split"),
    "Search": ("time_limit", "pairs"),
}
_FOLDED = ("Costs", "Pins", "Search")
# A profile cannot name a timeline, so only the form has that choice.
_COSTS_FROM = replace(
    PLAN_FIELDS["costs_from"],
    kind=Choice((TYPED, MODEL, TIMELINE)),
    default=TYPED,
    help="typed: the figures below. model: the Run tab's, on this machine. timeline: press u on "
    "any measured timeline.",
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
    } | {"costs_from": source_of(profile)}


class PlanForm(Form):
    def __init__(self, profile: Profile) -> None:
        super().__init__(_FIELDS.values(), _values_of(profile), _FOLDED)

    @property
    def costs_from(self) -> str:
        return self.state.texts["costs_from"]

    def show_profile(self, profile: Profile, *, from_timeline: bool) -> None:
        self.fill(_values_of(profile) | ({"costs_from": TIMELINE} if from_timeline else {}))
        self.lock_unused_costs(profile)

    def lock_unused_costs(self, profile: Profile) -> None:
        unused = dict.fromkeys(() if self.costs_from == TYPED else TYPED_COSTS, "not used")
        self.annotate(unused, automatic_values(profile.settings))

    def applied_to(self, profile: Profile) -> Profile:
        """Raises a SettingError for the first field that is wrong."""
        values = self.state.values()
        if self.costs_from in (TIMELINE, source_of(profile)):
            values["costs_from"] = profile.plan.costs_from
        options = {name: values.pop(name) for name in PLAN_FIELDS if name in values}
        settings, plan = profile.settings.updated(values), updated_options(profile.plan, options)
        return replace(profile, settings=settings, plan=plan)
