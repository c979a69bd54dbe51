"""Making a request: its inputs and pins checked against each other, and its safe defaults."""

from dataclasses import replace
from itertools import accumulate

from pipetui.base.errors import SettingError
from pipetui.base.files import user_path
from pipetui.base.text import counted, round_off
from pipetui.costs.stages import Costs, Split
from pipetui.costs.units import UnitCosts
from pipetui.frameworks.catalog import framework_of
from pipetui.frameworks.layers import Ends, ends_of
from pipetui.jobs.shape import FILE_HAS_NO_GROUPS, pair_notes, shaped_like
from pipetui.planner.backwards import decide_backwards
from pipetui.planner.request import PlanRequest, describe_shape
from pipetui.schedules import catalog
from pipetui.schedules.csv_format import load_csv
from pipetui.schedules.placement import (
    STRAIGHT,
    V_SHAPED,
)
from pipetui.schedules.schedule import MAX_ACTIONS
from pipetui.settings.model import Settings
from pipetui.settings.values import is_schedule_file
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.sources.layer_fit import with_ends
from pipetui.sources.source import CostSource


def make_request(
    source: CostSource, costs: Costs, *, fits_model: bool = False, has_layers: bool = False
) -> PlanRequest:
    """The source's settings give P, M and the model. Their schedule and split pin nothing.

    With `fits_model`, typed costs get no more stages than the model has half-blocks. `has_layers`
    says that the number of layers was given, even if it is the default.
    """
    options, job, framework = source.options, source.job, framework_of(source.options)
    has_layers = has_layers or source.settings.layers != Settings.layers
    has_units = isinstance(costs, UnitCosts)
    file, notes = None, list[str]()
    if options.schedule and is_schedule_file(options.schedule):
        file, notes = load_csv(user_path(options.schedule))
        source = source.with_settings(shaped_like(source.settings, file))
    settings = source.settings
    if options.split and not has_units:
        notes.append("With no costs by layer, the split only pins the number of stages.")
    ends = Ends()
    if options.layer_costs and not framework.cuts_layers:
        ends = ends_of(options.layer_costs, settings.layers if has_layers else None)
        if any(ends):
            notes.append(
                f"The layer costs are taken for {ends.describe(len(options.layer_costs))}."
            )
    notes += source.plan_notes
    if options.group_size and (pinned := catalog.SCHEDULE_TYPES.get(options.schedule or "")):
        catalog.check_has_groups(pinned)
    if options.group_size and file:
        notes.append(FILE_HAS_NO_GROUPS)
    notes += pair_notes(settings, None, in_turn=costs.runs_pairs_in_turn)
    if job and not (has_units or framework.cuts_layers or framework.runs_without_layers):
        raise SettingError(
            "stage_layers",
            f"{framework.title} places layers, so give stage_layers: how many each stage held.",
        )
    backwards = decide_backwards(options, job, file)
    is_limited_by_job = job is not None and options.memory is None
    if job and is_limited_by_job:
        limit = _job_peak_microbatches(job, costs, options.stage_layers, settings.processes)
        source = source.with_memory_limit(limit)
        held = counted(limit, "microbatch")
        notes.append(f"No rank may hold more than the job's fullest did, which is {held}.")
    request = PlanRequest(
        source,
        costs,
        file,
        (*costs.notes, *backwards.notes, *notes),
        backwards=backwards,
        is_limited_by_job=is_limited_by_job,
        has_layers=has_layers and not job,
        ends=ends,
    )
    if fits_model and not (settings.emulate or request.pinned_stages):
        request = replace(request, most_stages=max(settings.processes, 2 * settings.layers))
    if request.has_layers and not (request.framework.cuts_layers or has_units):
        request = replace(request, most_stages=settings.layers)
    _check_stages(request)
    _check_placement(request)
    if not request.framework.cuts_layers:
        _check_whole_layers(request)
    if request.counts_bytes and not costs.has_bytes:
        raise SettingError(
            "memory",
            f"A limit of {options.memory} needs memory in bytes: take the costs from the model "
            "or from a run's timeline, or give the limit in microbatches.",
        )
    return request


def _job_peak_microbatches(
    job: MeasuredJob, costs: Costs, layers: Split | None, processes: int
) -> float:
    """The job's peak on its fullest rank, in the microbatches of a plan for so many ranks."""
    schedule, split = job.timeline.complete_schedule(), layers and with_ends(layers)
    peak = max(schedule.peak_microbatches(costs.cut(split).activations))
    return round_off(peak * processes / schedule.processes)


def _check_stages(request: PlanRequest) -> None:
    """Everything that fixes the number of stages must agree."""
    options, processes, units = request.options, request.processes, len(request.units)
    split_name, split_words = (
        ("layout", "layout has") if options.layout else ("split", "split lists")
    )
    pins = [
        ("schedule", "the schedule file has", request.file and request.file.stages),
        ("virtual_stages", "P × v gives", (options.virtual_stages or 0) * processes),
        (split_name, split_words, len(options.split or ())),
        ("forward", "the costs are for", request.costs.stages),
    ]
    given = [(name, words, count) for name, words, count in pins if count]
    for name, words, count in given:
        _, first_words, first_count = given[0]
        if count != first_count:
            raise SettingError(
                name,
                f"The pins disagree: {first_words} {counted(first_count, 'stage')}, but {words} "
                f"{count}.",
            )
        if count % processes and not request.file:
            raise SettingError(
                name,
                f"{words.capitalize()} {counted(count, 'stage')}, which {processes} ranks cannot "
                "share equally: the number of stages must be a multiple of P.",
            )
    if units and options.split and sum(options.split) != units:
        raise SettingError(
            "split", f"split places {counted(sum(options.split), 'unit')}, but there are {units}."
        )
    least = request.pinned_stages or processes
    if 0 < units < least:
        raise SettingError(
            "processes",
            f"{counted(units, 'unit')} cannot be cut into {least} stages: lower P or v.",
        )
    if 3 * least * request.microbatches > MAX_ACTIONS:
        raise SettingError(
            "microbatches",
            f"P × M × v is {least * request.microbatches:,}; the limit is {MAX_ACTIONS // 3:,}.",
        )


def _check_whole_layers(request: PlanRequest) -> None:
    title, layers, split = request.framework.title, request.settings.layers, request.options.split
    units, least = len(request.units), request.pinned_stages or request.processes
    if not (request.is_of_model or (request.has_layers and not units)):
        return
    if least > (len(request.layer_groups) if units else layers):
        raise SettingError(
            "layers",
            f"{title} cuts only between layers, and {counted(layers, 'layer')} cannot fill "
            f"{least} stages: give the model's layers, or lower P or v.",
        )
    if units and split and not set(accumulate(split)).issubset(accumulate(request.layer_groups)):
        raise SettingError(
            "split",
            f"{title} cuts only between layers. Give each stage two units a layer, and the first "
            "one more for the embedding.",
        )


def _check_placement(request: PlanRequest) -> None:
    shape = request.options.placement
    if shape and not request.file and not request.placements():
        needs = {STRAIGHT: "one stage", V_SHAPED: "two stages"}.get(shape, "two or more stages")
        raise SettingError(
            "placement",
            f"A {describe_shape(shape)} placement has {needs} per rank, which the other pins or "
            "the number of layers rule out.",
        )
