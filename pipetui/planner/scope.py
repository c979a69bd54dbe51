"""In words, which orders a plan was searched among."""

from pipetui.base.text import listed
from pipetui.planner.request import PlanRequest, describe_shape
from pipetui.schedules import catalog
from pipetui.schedules.groups import round_size
from pipetui.schedules.placement import LOOPED, Placement, shape_of


def describe_placement(placement: Placement) -> str:
    shape = shape_of(placement)
    if shape == LOOPED:
        return f"looped v = {len(placement) // (max(placement) + 1)}"
    return describe_shape(shape)


def describe_scope(request: PlanRequest) -> str:
    """Completes "optimal among ..."."""
    if pinned := request.options.schedule:
        return _pinned_scope(request, pinned)
    if not request.searches_orders:
        schedules = f"{request.framework.title}'s own schedules"
        if request.backwards.no_split_reason:
            schedules += " with whole backwards"
        return _with_splits(request, schedules) + _groups(request)
    orders = "all orders"
    if request.pairs_gain or not request.why_not_two_way:
        orders = "all one-way orders without pairs"
    if request.keeps_backwards_whole:
        orders += " with whole backwards"
    return f"{_with_splits(request, orders)} on {_placements(request)}"


def describe_uneven_scope(request: PlanRequest) -> str:
    """Completes "optimal among ..." for a search of the microbatches' order."""
    schedules = catalog.title_of(request.options.schedule or "") or "the built-in schedules"
    splits = ", with the splits that were tried" if request.searches_split else ""
    return f"{_fitting(request, 'all orders of the microbatches')}, under {schedules}{splits}"


def _pinned_scope(request: PlanRequest, pinned: str) -> str:
    name, built_in = catalog.title_of(pinned), catalog.SCHEDULE_TYPES.get(pinned)
    if built_in and built_in.any_virtual_stages and not request.pinned_stages:
        name += f" at v = 1 to {request.virtual_stages[-1]}"
    groups = _groups(request) if built_in and built_in.has_groups else ""
    if request.searches_split:
        return _fitting(request, f"all {_splits(request)} of {name}") + groups
    return f"the pinned schedule alone, {name}{groups}"


def _with_splits(request: PlanRequest, words: str) -> str:
    return _fitting(request, f"{words} and {_splits(request)}" if request.searches_split else words)


def _splits(request: PlanRequest) -> str:
    return "whole-layer splits" if request.original else "splits"


def _fitting(request: PlanRequest, words: str) -> str:
    return f"{words} that fit" if request.is_limited else words


def _groups(request: PlanRequest) -> str:
    size = request.group_size or round_size(request.processes, request.microbatches)
    return f", in groups of {size}"


def _placements(request: PlanRequest) -> str:
    placements = request.placements()
    names = [describe_placement(placement) for placement in placements]
    if len(loops := [name for name in names if name.startswith("looped")]) > 1:
        span = f"looped (v = {loops[0].split()[-1]} to {loops[-1].split()[-1]})"
        names = list(dict.fromkeys(span if name in loops else name for name in names))
    return (
        f"{listed(names, 'and')} placements" if len(placements) > 1 else f"the {names[0]} placement"
    )
