"""Where a plan's costs come from. The app and the command line both ask here."""

from dataclasses import replace
from pathlib import Path

from pipetui.costs.workload import Workload
from pipetui.errors import InputError, SettingError
from pipetui.planner.measuring import measure_model
from pipetui.planner.request import PlanRequest, make_request
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.task import RankControl
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import MODEL, TYPED, PlanOptions
from pipetui.simulator.calibration import workload_of
from pipetui.timeline.model import Timeline

# A choice that a flag or the form can make, but that no profile can name.
TIMELINE = "timeline"
MAX_UNITS = 10_000


def with_source(options: PlanOptions, source: str) -> PlanOptions:
    """Layer costs are typed costs, so choosing another source sets them aside."""
    layer_costs = options.layer_costs if source == TYPED else None
    return replace(options, costs_from=source, layer_costs=layer_costs)


class Sources:
    """Gives each source's workload. It keeps the chosen timeline and the latest measurement."""

    def __init__(self) -> None:
        self.timeline: Workload | None = None
        self.measured: dict[tuple[object, ...], Workload] = {}

    def use_timeline(self, timeline: Timeline, settings: Settings) -> Settings:
        """Returns the settings with the timeline's P and M."""
        self.timeline = workload_of(timeline)
        return replace(settings, processes=timeline.processes, microbatches=timeline.microbatches)

    def known(self, settings: Settings, options: PlanOptions) -> Workload | None:
        """The workload, unless the model has yet to be measured."""
        if options.costs_from == TIMELINE:
            if self.timeline is None:
                message = "There is no timeline to take costs from yet: press u on a measured one."
                raise SettingError("costs_from", message)
            return self.timeline
        layer_costs = options.layer_costs
        if options.costs_from == MODEL:
            if layer_costs:
                message = "layer_costs are typed costs: leave them out, or set costs_from to typed."
                raise SettingError("layer_costs", message)
            return self.measured.get(_what_is_measured(settings))
        if len(layer_costs or ()) > MAX_UNITS:
            raise SettingError("layer_costs", f"layer_costs may list up to {MAX_UNITS:,} layers.")
        return settings.workload.with_layers(layer_costs) if layer_costs else settings.workload

    def request(
        self,
        settings: Settings,
        options: PlanOptions,
        launcher: Launcher,
        control: RankControl | None = None,
    ) -> PlanRequest:
        """Measures the model if need be, which may raise RunFailedError or StoppedError."""
        if (workload := self.known(settings, options)) is None:
            workload = measure_model(settings, launcher, control)
            self.measured = {_what_is_measured(settings): workload}
        return make_request(settings, options, workload)


def _what_is_measured(settings: Settings) -> tuple[object, ...]:
    model = settings.layers, settings.heads, settings.width, settings.vocab_size
    batch = settings.sequences_per_microbatch, settings.sequence_length
    return *model, *batch, settings.device, settings.processes > 1


def find_timeline(name: str, settings: Settings) -> tuple[Timeline, Settings]:
    """A recording's or a trace's, or by number a run's, which brings its own settings."""
    from pipetui.history.store import open_history
    from pipetui.traces.load import load_paths

    if not (name.isascii() and name.isdigit() and len(name) < 20):
        return load_paths([Path(name).expanduser()]).steps[-1], settings
    with open_history() as history:
        state = history.run_state(int(name))
    if (timeline := state.typical_timeline) is None:
        raise InputError(f"Run {name} ended before its first step did, so it gives no costs.")
    return timeline, state.job.settings
