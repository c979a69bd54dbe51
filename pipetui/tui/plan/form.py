"""The Plan tab's form: the profile's own P, M, model and costs, and the rest from [plan]."""

from dataclasses import replace

from pipetui.estimates.setup import degrees_of
from pipetui.jobs.preview import automatic_values, unused_costs
from pipetui.settings.fields import Field
from pipetui.settings.model import (
    COST_ROWS,
    COST_SOURCES,
    FIELDS,
    TIMELINE,
    TYPED,
)
from pipetui.settings.plan_options import PLAN_FIELDS, SETUP_PINS, TYPED_COSTS
from pipetui.settings.profiles import Profile, updated_options
from pipetui.settings.uneven import UNEVEN_KEYS
from pipetui.settings.values import Choice, to_text
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.choose import choose_source, options_for_source, source_name_of
from pipetui.sources.source import CostSource
from pipetui.tui.form.sections import (
    DEGREES,
    DETAILS,
    GPU_SECTIONS,
    HARDWARE,
    OVERLAP,
    PRECISION,
    REAL_MODEL,
    SAVING_MEMORY,
)
from pipetui.tui.form.widget import Form

_UNEVEN = "Uneven microbatches"
_SECTIONS = {
    "Pipeline": ("processes", "microbatches", "memory"),
    "Model": ("layers", "heads", "dim"),
    _UNEVEN: UNEVEN_KEYS[::-1],
    REAL_MODEL: ("model", "gpu", "gpus", "global_batch_size", "sequence_length", "for_"),
    DEGREES: (*GPU_SECTIONS[DEGREES], "microbatch_size"),
    PRECISION: GPU_SECTIONS[PRECISION],
    SAVING_MEMORY: ("recompute", *GPU_SECTIONS[SAVING_MEMORY]),
    OVERLAP: GPU_SECTIONS[OVERLAP],
    HARDWARE: GPU_SECTIONS[HARDWARE],
    DETAILS: GPU_SECTIONS[DETAILS],
    "Costs": ("costs_from", "stage_layers", "layer_costs", "layer_memory", *COST_ROWS),
    "Pins": ("schedule", "virtual_stages", "group_size", "placement", "split", "backwards"),
    "Search": ("time_limit", "pairs"),
}
_COST_INPUTS = (*TYPED_COSTS, "overlapped", "stage_layers", *UNEVEN_KEYS)
_FOLDED = (_UNEVEN, *GPU_SECTIONS, "Costs", "Pins", "Search")
# A profile cannot name a timeline, so only the form has that choice.
_COSTS_FROM = replace(
    PLAN_FIELDS["costs_from"],
    kind=Choice((*COST_SOURCES, TIMELINE)),
    default=TYPED,
    help="typed: the figures below. model: the Run tab's, on this machine. timeline: press P on "
    "any measured timeline.",
)


def _options(searches_degrees: bool) -> set[str]:
    """The fields stored in [plan]. SETUP_PINS, such as P, count only in a search of degrees."""
    return PLAN_FIELDS.keys() - (() if searches_degrees else SETUP_PINS)


def _fields(searches_degrees: bool) -> dict[str, Field]:
    own = {name: PLAN_FIELDS[name] for name in _options(searches_degrees)}
    known = {**FIELDS, **own, "costs_from": _COSTS_FROM}
    return {
        name: replace(known[name], section=section)
        for section, names in _SECTIONS.items()
        for name in names
    }


def _values_of(profile: Profile) -> dict[str, object]:
    options = _options(profile.plan.searches_degrees)
    return {
        name: getattr(profile.plan if name in options else profile.settings, name)
        for names in _SECTIONS.values()
        for name in names
    } | {"costs_from": source_name_of(profile)}


class PlanForm(Form):
    def __init__(self, profile: Profile) -> None:
        self._searches_degrees = profile.plan.searches_degrees
        super().__init__(_fields(self._searches_degrees).values(), _values_of(profile), _FOLDED)

    @property
    def costs_from(self) -> str:
        return self.state.texts["costs_from"]

    def source(self, profile: Profile, job: MeasuredJob | None = None) -> CostSource:
        """The source that the form's choice gives."""
        return choose_source(
            profile.settings, options_for_source(profile.plan, self.costs_from), job
        )

    def show_profile(self, profile: Profile, *, from_timeline: bool) -> None:
        self.fill(_values_of(profile) | ({"costs_from": TIMELINE} if from_timeline else {}))
        self.follow(profile)

    def follow(self, profile: Profile) -> None:
        """Locks the costs that are not in use, and turns rows into pins or back."""
        if self._searches_degrees != profile.plan.searches_degrees:
            self._searches_degrees, values = profile.plan.searches_degrees, _values_of(profile)
            self.state.fields = _fields(self._searches_degrees)
            self.state.texts |= {name: to_text(values[name]) for name in SETUP_PINS}
        source = self.source(profile)
        read = {*source.reads, *source.plan_reads}
        unused = {name: "not used" for name in _COST_INPUTS if name not in read}
        if placeholder := unused_costs(source).get("costs_from"):
            unused["costs_from"] = placeholder
        settings = profile.settings
        automatic = automatic_values(settings)
        automatic = {name: automatic[name] for name in automatic.keys() - self._pins}
        if settings.has_model_or_gpu:
            automatic["gpus"] = str(degrees_of(settings).gpus)
            automatic["global_batch_size"] = str(settings.global_batch_size)
        self.annotate(unused, automatic)

    @property
    def _pins(self) -> set[str]:
        return _options(self._searches_degrees)

    def applied_to(self, profile: Profile) -> Profile:
        """Raises a SettingError for the first field that is wrong."""
        values = self.state.values()
        if self.costs_from in (TIMELINE, source_name_of(profile)):
            values["costs_from"] = profile.plan.costs_from
        options = {name: values.pop(name) for name in self._pins if name in values}
        settings, plan = profile.settings.updated(values), updated_options(profile.plan, options)
        return replace(profile, settings=settings, plan=plan)
