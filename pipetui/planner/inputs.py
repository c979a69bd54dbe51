"""From a source of costs to the request that the app or the command line searches."""

from collections.abc import Callable
from dataclasses import asdict, replace

from pipetui.base.errors import InputError, SettingError
from pipetui.base.files import user_path
from pipetui.costs.calibration import ORDINARY, Calibration
from pipetui.frameworks.catalog import framework_of
from pipetui.jobs.shape import shaped_like
from pipetui.planner.checking import make_request
from pipetui.planner.parallelism.request import (
    Request,
    make_parallelism_request,
)
from pipetui.schedules.csv_format import load_csv
from pipetui.settings.layout import split_of_layout
from pipetui.settings.model import SPLIT_KEYS, Settings, replaced_by
from pipetui.settings.rules import check_lengths
from pipetui.settings.uneven import LENGTH_KEYS
from pipetui.settings.values import is_schedule_file
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.source import CostSource


def request_for(
    source: CostSource,
    calibrate: Callable[[], Calibration],
    *,
    fits_model: bool = False,
    has_layers: bool = False,
) -> Request:
    """What to search. `calibrate` is called only if the source needs a calibration."""
    source = _with_implied_pins(source)
    if source.options.searches_degrees:
        if uneven := source.changed(LENGTH_KEYS):
            raise SettingError(
                uneven[0],
                f"{uneven[0]} needs a fixed M, and with gpus that is searched. Give the degrees "
                "and microbatches in place of gpus.",
            )
        return make_parallelism_request(source)
    framework, pinned = framework_of(source.options), source.options.schedule
    source, notes = framework.prepare(source)
    if pinned and is_schedule_file(pinned):
        file, _ = load_csv(user_path(pinned))
        source = source.with_settings(shaped_like(source.settings, file))
    costs = source.costs()  # first, so that a mistake is refused before any calibrating
    if source.uneven and not source.reads_typed_costs:
        check_lengths(source.settings)
    if source.needs_calibration:
        source = source.with_calibration(calibrate())
        costs = source.costs()
    if source.setup and (reason := framework.why_not_setup(source.setup)):
        raise SettingError("for_", reason)
    costs = replace(costs, notes=(*notes, *costs.notes))
    return make_request(source, costs, fits_model=fits_model, has_layers=has_layers)


def _with_implied_pins(source: CostSource) -> CostSource:
    """A layout pins its split, and Interleaved hides experts' traffic in Megatron's pairs."""
    settings, options = source.settings, source.options
    if not settings.has_model_or_gpu:
        return replace(source, options=replace(options, layout=None))
    if options.layout:
        replaced_by(asdict(options), SPLIT_KEYS)
        split = split_of_layout(options.layout, settings.layers, settings.mtp_units)
        options = replace(options, split=split)
    overlaps = (options if options.searches_degrees else settings).overlap_expert_parallel
    if overlaps and options.schedule == "interleaved":
        options = replace(options, schedule="interleaved-overlap")
    return replace(source, options=options)


def check_inputs(source: CostSource) -> None:
    """Raises InputError for what a form can be told at once: with no calibration and no search."""
    if source.options.searches_degrees or source.architecture:
        request_for(source, lambda: ORDINARY)
    else:
        source.costs()


def with_shape_of(job: MeasuredJob, settings: Settings) -> Settings:
    """The settings with the job's P and M. Raises InputError for a step that did not train."""
    _ = job.checked_costs
    timeline = job.timeline
    return replace(settings, processes=timeline.processes, microbatches=timeline.microbatches)


def find_timeline(
    name: str, settings: Settings, step: int | None = None, pipeline: int | None = None
) -> tuple[MeasuredJob, Settings]:
    """The job in a recording or a trace, or by number a run, which brings its own settings."""
    from pipetui.history.store import open_history
    from pipetui.traces.load import load_paths

    if not (name.isascii() and name.isdigit() and len(name) < 20):
        loaded = load_paths([user_path(name)], step)
        index = loaded.index_of(pipeline) if pipeline else loaded.first_to_plan_for
        measured = loaded.measured(index)
        if step:
            own = MeasuredJob.of(loaded.pipelines[index].step_numbered(step))
            measured = replace(measured, timeline=own.timeline, costs=own.costs, steps=1)
        return replace(measured, notes=(*loaded.all_notes, *measured.notes)), settings
    if step or pipeline:
        raise InputError("--step and --pipeline are for a recording or a trace, and not for a run.")
    with open_history() as history:
        state = history.run_state(int(name))
    if (timeline := state.typical_timeline) is None:
        raise InputError(f"Run {name} ended before its first step did, so it gives no costs.")
    return MeasuredJob.of(timeline), state.job.settings
