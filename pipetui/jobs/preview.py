"""What settings give before anything runs: predictions, and whether they could run."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pipetui.base.errors import InputError
from pipetui.base.text import round_off
from pipetui.estimates.gpu_files import GB
from pipetui.estimates.setup import degrees_of, gpu_of
from pipetui.jobs.job import Job, make_job
from pipetui.jobs.prediction import Prediction, predict, predict_run
from pipetui.jobs.shape import schedule_of, without_fixed
from pipetui.jobs.split import usual_split
from pipetui.jobs.stages import stage_contents
from pipetui.schedules.groups import has_equal_rounds, round_size
from pipetui.settings.model import COST_ROWS, Settings
from pipetui.settings.values import is_schedule_file, to_text, with_repeats
from pipetui.sources.choose import choose_source
from pipetui.sources.cost_settings import pair_time_apart
from pipetui.sources.source import CostSource
from pipetui.timeline import metrics
from pipetui.timeline.model import Timeline

_QUICK_STAGE_MICROBATCHES = 1200


@dataclass(frozen=True)
class Preview:
    """What settings predict, and the job that would run them. Some can only be simulated."""

    settings: Settings
    prediction: Prediction | None = None
    job: Job | None = None
    # Why there is no job.
    problem: InputError | None = None
    # This machine's prediction, beside one from typed costs.
    of_run: Prediction | None = None

    @property
    def source(self) -> CostSource:
        return choose_source(self.settings)

    @property
    def timeline(self) -> Timeline | None:
        return self.prediction.timeline if self.prediction else None


def unused_costs(source: CostSource) -> dict[str, str]:
    """What a form shows in place of each setting of costs that the source does not read."""
    unread = [name for name in ("costs_from", *COST_ROWS) if name not in source.reads]
    return dict.fromkeys(unread, source.placeholder)


def automatic_values(settings: Settings, timeline: Timeline | None = None) -> dict[str, str]:
    """What the settings that can be left blank come to."""
    source, size = choose_source(settings), settings.sequences_per_microbatch
    values: dict[str, object] = {
        "microbatch_size": size,
        "batch_size": size * settings.microbatches,
    }
    with suppress(InputError):  # a file that cannot be read is reported elsewhere
        values["dim"] = settings.width
        if "gpu" in source.reads:
            gpu = gpu_of(settings)
            values |= {"efficiency": gpu.efficiency, "network_speed": gpu.network_speed / GB}
            values["gpu"] = gpu.name
            values["expert_tensor_parallel"] = degrees_of(settings).expert_tensor
    halves = settings.backward_input, settings.backward_weight
    if isinstance(halves[0], float) and isinstance(halves[1], float):
        values["backward"] = round_off(halves[0] + halves[1])
    values["overlapped"] = round_off(pair_time_apart(settings))
    if has_equal_rounds(settings.processes, settings.microbatches):
        values["group_size"] = round_size(settings.processes, settings.microbatches)
    if timeline:
        values["virtual_stages"] = timeline.virtual_stages
        values["split"] = with_repeats(usual_split(source, timeline.stages))
    return {name: to_text(value) for name, value in values.items()}


def is_quick(settings: Settings) -> bool:
    """Whether a preview takes less than a frame."""
    size = settings.processes * settings.microbatches * (settings.virtual_stages or 2)
    # A file may have many steps, and a real model's costs are worked out for each length.
    sizes = settings.microbatch_lengths, settings.microbatch_costs
    has_file = is_schedule_file(settings.schedule) or any(isinstance(own, str) for own in sizes)
    has_lengths = settings.has_model_or_gpu and bool(sizes[0] or settings.length_spread)
    return size <= _QUICK_STAGE_MICROBATCHES and not (has_file or has_lengths)


def preview(settings: Settings) -> Preview:
    settings = without_fixed(settings)
    try:
        schedule, notes = schedule_of(settings)
        contents = stage_contents(settings, schedule.stages)
        prediction = replace(predict(settings, schedule), contents=contents)
        metrics.build_indexes(prediction.timeline)
    except InputError as error:
        return Preview(settings, problem=error)
    try:
        job = make_job(settings, schedule)
    except InputError as error:
        return Preview(settings, prediction, problem=error)
    if of_run := None if prediction.is_of_model else predict_run(job):
        _ = of_run.timeline  # on this thread
    job = replace(job, warnings=(*notes, *job.warnings))
    return Preview(settings, prediction, job, of_run=of_run)
