"""When nothing fits on the GPUs: what is too large, and the least changes that would fit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from pipetui.base.errors import InputError
from pipetui.base.text import counted, listed
from pipetui.costs.transformer import FULL, NONE
from pipetui.estimates.estimate import Fit
from pipetui.estimates.footprints import host_bytes
from pipetui.estimates.gpu_files import load_gpu
from pipetui.estimates.setup import degrees_of, gpu_of
from pipetui.estimates.words import degree_words, saving_words
from pipetui.jobs.prediction import predict
from pipetui.jobs.shape import schedule_of, without_fixed
from pipetui.planner.memory_limit import NothingFitsError
from pipetui.planner.parallelism.choices import most_microbatches
from pipetui.planner.parallelism.request import ParallelismRequest, unpinned
from pipetui.planner.parallelism.setups import SetupSearch
from pipetui.schedules import catalog
from pipetui.settings.model import Settings
from pipetui.settings.plan_options import AUTO, RECOMPUTE_PINS, SETUP_PINS, SPLIT, PlanOptions
from pipetui.settings.values import to_text
from pipetui.sources.gpu import GpuSource

_SWITCHES = ("shard_optimizer", "flash_attention", "sequence_parallel")
_SCHEDULE_PINS = ("schedule", "virtual_stages", "group_size", "placement", "split", "memory")
_SINGLE_PINS = (*(x for x in SETUP_PINS if x != "overlap_expert_parallel"), *_SCHEDULE_PINS)
# What must be free to follow when a pin is lifted.
_DEPENDENT_PINS = {
    "recompute": RECOMPUTE_PINS,
    "expert_parallel": ("expert_tensor_parallel",),
    "split": ("layout",),
}
_SERVER_GPUS = 8
_USUAL_GPUS = ("A100-80", "H200", "B200", "MI300X", "B300")
# Counts of GPUs are tried server by server this many times, and then doubled as often.
_TRIES = 10


def with_degrees_pinned(settings: Settings, options: PlanOptions) -> ParallelismRequest:
    """Given degrees, as a search in which they are all pinned."""
    pins = {name: getattr(settings, name) for name in SETUP_PINS if name != "microbatches"}
    degrees = degrees_of(settings)
    pins["microbatch_size"] = settings.sequences_per_microbatch
    pins["expert_tensor_parallel"] = degrees.expert_tensor
    options = replace(options, **pins)
    return ParallelismRequest(settings, options, degrees.gpus, settings.global_batch_size)


def explain_shortfall(request: ParallelismRequest) -> NothingFitsError:
    changes = list(_remedies(request))
    remedy = f"It would fit with {listed(changes)}." if changes else "No one change makes it fit."
    return NothingFitsError("gpus", f"{_describe_shortfall(request)} {remedy}")


def _describe_shortfall(request: ParallelismRequest) -> str:
    def fullest(source: GpuSource) -> float:
        total, settings = source.costs().total.footprint, source.settings
        in_flight = min(settings.processes, settings.microbatches)
        held = total.static_bytes + in_flight * total.activations
        return held / settings.processes + total.scratch

    options, lean = request.options, _with_least_memory(request)
    usual, many_microbatches, _ = lean.tiers
    sources = [each for own in chain(usual, many_microbatches) for each in lean.variants_of(own)]
    sources = sources or [each for own in lean.tiers.last_resort for each in lean.variants_of(own)]
    settings = min(sources, key=fullest).settings
    if "offload_optimizer" not in request.pins:
        offloaded = [each for source in sources if (each := _with_adam_on_host(lean, source))]
        settings = min([GpuSource(settings), *offloaded], key=fullest).settings
    pinned = replace(settings, schedule=options.schedule or "1f1b", split=options.split)
    pinned = replace(pinned, layout=None)
    try:
        pinned = replace(pinned, virtual_stages=options.virtual_stages)
        pinned = without_fixed(replace(pinned, group_size=options.group_size))
        prediction = predict(pinned, schedule_of(pinned)[0])
    except InputError:
        plain = catalog.build("1f1b", settings.processes, settings.microbatches)
        prediction = predict(replace(settings, split=None, layout=None), plain)
    estimate = prediction.estimate
    assert estimate is not None
    room = estimate.setup.usable_words
    if estimate.fits:
        return f"Nothing that the pins allow fits in {room}."
    setup = _setup_words(settings)
    if settings.sequences_per_microbatch > 1 and not (
        options.microbatch_size or options.microbatches
    ):
        setup += ", and smaller microbatches would be more than can be simulated"
    if estimate.fit is Fit.TIGHT:
        return f"Only tight setups fit, such as {setup}. {estimate.misfit_words}"
    return f"Nothing fits in {room}. The leanest setup is {setup}. {estimate.fullest_words}"


def _with_adam_on_host(request: ParallelismRequest, source: GpuSource) -> GpuSource | None:
    """None unless the host has room, and the framework can do it."""
    setup = source.setup
    if host_bytes(setup, 0, offloads_optimizer=True) > setup.gpu.host_memory:
        return None
    with suppress(InputError):
        return request.source_for(replace(source.settings, offload_optimizer=True))
    return None


def _setup_words(settings: Settings) -> str:
    return (
        f"{degree_words(settings)}, with {listed(saving_words(settings), 'and') or 'no recompute'}"
    )


def _with_pins(request: ParallelismRequest, **pins: Any) -> ParallelismRequest:
    return replace(request, options=replace(request.options, **pins))


def _without_pin(request: ParallelismRequest, name: str) -> ParallelismRequest:
    return _with_pins(request, **dict.fromkeys((name, *_DEPENDENT_PINS.get(name, ()))))


def _can_all_be_simulated(request: ParallelismRequest) -> bool:
    """Whether the deepest pipeline can be simulated with one sequence in each microbatch."""
    return request.batch <= most_microbatches(min(request.gpus, request.settings.layers))


def _with_least_memory(request: ParallelismRequest) -> ParallelismRequest:
    """What is not pinned is set to need the least memory."""
    pins = request.pins
    # A vast batch in microbatches of one sequence would have more of them than can be simulated.
    can_be_one = "microbatches" not in pins and _can_all_be_simulated(request)
    size = pins.get("microbatch_size", 1 if can_be_one else None)
    recompute = pins.get("recompute", NONE if pins.get("offload_layers") else FULL)
    return _with_pins(request, recompute=recompute, microbatch_size=size)


def _first_fitting(request: ParallelismRequest) -> Settings | None:
    search = SetupSearch(_with_least_memory(request), wanted=1)
    with suppress(InputError):
        for _ in search.steps():
            if search.found:
                return search.found[0].request.settings
    return None


def _remedies(request: ParallelismRequest) -> Iterator[str]:
    """Single changes that were found to fit. Changes of hardware come last."""
    settings, options = request.settings, request.options
    for name in _SWITCHES:
        switched: dict[str, Any] = {name: True}
        if not getattr(settings, name) and _first_fitting(
            replace(request, settings=replace(settings, **switched))
        ):
            yield f"{name} on"
    pinned = [name for name in _SINGLE_PINS if getattr(options, name) is not None]
    singles = [(name, _first_fitting(_without_pin(request, name))) for name in pinned]
    for name, found in singles:
        if found and name not in SETUP_PINS:
            yield f"no pinned {'layout' if name == 'split' and options.layout else name}"
        elif found and getattr(found, name) != getattr(options, name):
            yield f"{name} {to_text(getattr(found, name)) or 'left blank'}"
    tight = replace(request, settings=replace(settings, headroom=0.0))
    if settings.headroom and _first_fitting(tight):
        yield "less headroom (it would be tight)"
    if options.backwards == AUTO and _first_fitting(_with_pins(request, backwards=SPLIT)):
        yield "backwards split"
    free = _with_pins(request, **dict.fromkeys(SETUP_PINS))
    if pinned and not any(found for _, found in singles) and (found := _first_fitting(free)):
        yield f"other degrees ({_setup_words(found)})"
        return
    if change := _more_gpus(request) or (pinned and _more_gpus(free, " and other degrees")):
        yield change
    own = gpu_of(settings).memory
    larger = sorted((load_gpu(name).memory, name) for name in _USUAL_GPUS)
    for name in (name for memory, name in larger if memory > own):
        if _first_fitting(replace(request, settings=replace(settings, gpu=name))):
            yield counted(request.gpus, name)
            break


def _more_gpus(request: ParallelismRequest, besides: str = "") -> str:
    settings, gpu = request.settings, gpu_of(request.settings)
    alone = replace(unpinned(settings), processes=1)
    costs = GpuSource(alone).model_costs()
    server = min(gpu.per_node, _SERVER_GPUS)
    # The optimizer's state may be offloaded.
    total = costs.total.footprint
    least = (total.weights + total.gradients) / (costs.usable_bytes or 1)
    least = max(least, total.static_bytes / ((costs.usable_bytes or 0) + gpu.host_memory))
    count = max(request.gpus, int(least))
    for attempt in range(2 * _TRIES):
        if attempt >= _TRIES:
            count = 1 << count.bit_length()  # the next power of two
        elif count < server:
            count += 1
        else:
            count += server - count % server
        if _first_fitting(replace(request, gpus=count)):
            nodes, spare = divmod(count, gpu.per_node)
            where = f" in {nodes} whole nodes" if nodes > 1 and not spare else ""
            return f"{count} GPUs{where}{besides}"
    return ""
