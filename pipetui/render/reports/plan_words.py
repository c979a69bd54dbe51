"""A plan in sentences. The first is the answer, and the others are its evidence."""

import math
from collections.abc import Callable
from dataclasses import replace

from rich.text import Text

from pipetui.base.text import GIB, capitalized, counted, number, numbered, printable, seconds
from pipetui.costs.stages import Split
from pipetui.estimates.estimate import Estimate, Fit
from pipetui.estimates.words import degree_words, saving_words
from pipetui.planner.advice import imbalance, layers_by_stage, layers_moved
from pipetui.planner.candidates import title_at
from pipetui.planner.export import settings_for
from pipetui.planner.plan import BASELINE, LEAST_GAIN, Finder, Plan
from pipetui.planner.race import PLAN_JOB, RacedPlan
from pipetui.render.palette import Palette
from pipetui.runs.speedup import Verdict
from pipetui.settings.values import with_repeats
from pipetui.sweeps.verdicts import why_not_as_predicted

_FINDERS = {Finder.HEURISTIC: "the heuristic", Finder.SOLVER: "CP-SAT"}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# A measured job's own steps scatter by this much.
_LEAST_GAIN_OVER_JOB = 1.02


def summary(
    plan: Plan,
    race: RacedPlan | None,
    palette: Palette,
    *,
    so_far: bool = False,
    worded: Callable[[str], str] = str,
) -> list[Text]:
    """The answer and what stands behind it. Once the plan has raced, the verdict comes first.

    A form has its own names for flags, which `worded` puts in.
    """
    if race and race.speedup:
        colours = {Verdict.FASTER: palette.good, Verdict.SLOWER: palette.bad}
        outcome = Text(race_sentence(race), colours.get(race.speedup.verdict, ""))
        return [outcome, Text(f"The plan: {details(plan)}", palette.muted)]
    opening = ("Best so far. " if so_far else "", palette.accent)
    lines = [Text.assemble(opening, (printable(answer(plan)), "bold"))]
    if order := order_words(plan):
        lines.append(Text(order))
    if advice := balance_advice(plan):
        lines.append(Text(worded(advice), palette.warning))
    if plan.prediction.estimate:
        gain = f"{plan.gain:.2f}× as fast as {baseline_title(plan)} on these degrees."
        evidence = gain if plan.setups else f"{verdict(plan)} {gain}"
        if plan.schedule.processes == 1:
            evidence = _no_pipeline_words(plan)
        return [*lines, Text(details(plan)), Text(evidence, palette.muted)]
    says_more = plan.split or plan.found_by in _FINDERS
    evidence = f"{details(plan)} {verdict(plan)}" if says_more else verdict(plan)
    if plan.costs.in_seconds:
        evidence += printable(f" Costs: {plan.costs.description.partition(',')[0]}.")
    return [*lines, Text(evidence, palette.muted)]


def _no_pipeline_words(plan: Plan) -> str:
    options = plan.request.options
    if not plan.setups or options.processes or options.gpus == 1:
        return "With P = 1 there is no pipeline."
    words = "A pipeline does not pay here"
    if not (rival := next((x for x in plan.setups if x.settings.processes > 1), None)):
        return f"{words}, or the settings allow none."
    own, theirs = plan.setups[0].step_seconds, rival.step_seconds
    return (
        f"{words}: the best with one, {degree_words(rival.settings)}, takes {seconds(theirs)} "
        f"against {seconds(own)}."
    )


def baseline_title(plan: Plan) -> str:
    return "1F1B with an even split" if plan.baseline.split else "1F1B"


def answer(plan: Plan) -> str:
    """Whether a real model fits, or else what to do and what that gains."""
    if estimate := plan.prediction.estimate:
        return _fit_answer(estimate)
    gain, rival = plan.gain, baseline_title(plan)
    title = "a searched order" if plan.found_by in _FINDERS else plan.title
    is_same_schedule = plan.schedule.name == BASELINE
    if plan.gain_over_job and (job := plan.request.job):
        gain, rival = plan.gain_over_job, "the job"
        is_same_schedule = plan.schedule.name == job.timeline.name and title == plan.title
        is_same_schedule &= plan.schedule.stages == job.timeline.stages
        if 1 / _LEAST_GAIN_OVER_JOB < gain < _LEAST_GAIN_OVER_JOB:
            return "Keep the job's order: the best plan is within 2% of it."
    changes = [] if is_same_schedule else [f"run {title}"]
    if gain >= LEAST_GAIN and (move := layers_moved(plan)):
        changes.append(f"move {_layers(move.layers)} off rank {move.rank}")
    if plan.needs_reordering:
        changes.append("reorder the microbatches")
    if not changes and gain < LEAST_GAIN:
        return f"Run {title}: nothing that was tried is faster."
    words = capitalized(", and ".join(changes) or f"run {title}")
    return f"{words}: {gain:.2f}× as fast{'' if is_same_schedule else f' as {rival}'}."


def order_words(plan: Plan) -> str:
    """The order of uneven microbatches, and what that alone gains."""
    if not plan.reordering:
        return ""
    order, gain = ",".join(map(str, plan.reordering.indexes)), plan.reordering_gain
    if plan.reordering.is_for_memory:
        return f"Microbatches in the order {order}, as the given order does not fit."
    if gain < LEAST_GAIN:
        return "No order of the microbatches was found that gains on the given one."
    return f"Microbatches in the order {order}: {gain:.2f}× as fast as in the given order."


def _fit_answer(estimate: Estimate) -> str:
    if not estimate.fits:
        return ("No. " if estimate.fit is Fit.OVER else "") + estimate.misfit_words
    peak, capacity = estimate.peak_bytes / GIB, estimate.setup.gpu.memory / GIB
    return f"Yes, it fits: {peak:.0f} of {capacity:.0f} GiB on the fullest GPU."


def _layers(count: float) -> str:
    if count == 0.5:
        return "half a layer"
    words = counted(count, "layer")
    if count == int(count) and count <= len(_NUMBERS):
        return words.replace(number(count), _NUMBERS[int(count) - 1], 1)
    return words


def balance_advice(plan: Plan) -> str:
    """What uneven stages cost, where the planner was given no layers that it could move."""
    if not (uneven := imbalance(plan)):
        return ""
    how = "each layer's cost in --layer-costs"
    if plan.request.job:
        how = "each stage's number of layers in --stage-layers"
    who = f"{numbered('Rank', uneven.ranks)} {'has' if len(uneven.ranks) == 1 else 'have'}"
    return (
        f"{who} {number(uneven.ratio)}× an even share of the work. Balanced stages would gain a "
        f"further {uneven.gain:.2f}×. To have them split, give {how}."
    )


def split_words(plan: Plan, split: Split | None) -> str:
    """A real model's split is given in layers."""
    if split and plan.request.source.setup:
        return with_repeats(layers_by_stage(plan, split))
    return with_repeats(plan.request.as_shown(split))


def details(plan: Plan) -> str:
    """The schedule with its split or its degrees, and what a searched order beats."""
    words = plan.title + (f", split {with_repeats(plan.split)}" if plan.split else "")
    if layers := plan.stage_layers:
        words = f"{plan.title}, with {with_repeats(layers)} layers in its stages"
    if plan.prediction.estimate:
        settings = plan.request.settings
        title = title_at(plan.schedule.name, plan.schedule.virtual_stages)
        title = plan.title if plan.group_size else title
        words = (
            f"{plan.request.source.subject}: {degree_words(settings)}, {title}, "
            f"M {settings.microbatches} × size {settings.sequences_per_microbatch}"
        )
        words = ", ".join([words, *saving_words(settings)])
        if settings_for(plan).overlap_expert_parallel:
            words += ", experts' traffic overlapped"
    if plan.found_by in _FINDERS:
        separator = ";" if plan.prediction.estimate else ":"
        if built_in := next((c for c in plan.candidates if not c.reason), None):
            saving = 1 - plan.makespan / (built_in.makespan or 1)
            share = f"{saving:.1%}" if saving >= 0.00095 else "under 0.1%"
            words += f"{separator} {share} shorter than {built_in.title}"
        else:
            words += f"{separator} no built-in fits"
    return printable(f"{words}.")


def verdict(plan: Plan) -> str:
    """How good the plan is known to be, and among which orders."""
    if plan.is_optimal:
        stages = "With these stages, optimal" if imbalance(plan) else "Optimal"
        return f"{stages} among {plan.among}."
    if plan.reordering:  # its bound is too loose to say much
        return f"The best that was found among {plan.among}."
    if not plan.lower_bound:
        return f"There is no bound yet for {plan.among}."
    gap = math.ceil(1000 * (plan.makespan / plan.lower_bound - 1) - 1e-6) / 1000
    words = f"Within {max(gap, 0.001):.1%} of the best of {plan.among}."
    own = "split and placement" if plan.split else "placement"
    return f"{words} Nothing is faster on its own {own}." if plan.is_best_here else words


def costs_line(plan: Plan) -> str:
    """Where the costs came from and, when measured, what sets them apart from the textbook's."""
    request, costs = plan.request, plan.costs
    words = f"Costs: {costs.description}"
    if finder := _FINDERS.get(plan.found_by):
        words = f"Found by {finder}. {words}"
    if costs.unsplit_first_stage and not request.job:
        later = (*request.units[1:], request.unit_costs.per_stage)
        unsplit_backward = sum(unit.backward for unit in later)
        split_backward = sum(unit.backward_input + unit.backward_weight for unit in later)
        words += f"; I + W is {split_backward / (unsplit_backward or 1):.2f} × B"
    if costs.in_seconds and plan.request.processes > 1:
        words += f"; sending takes {seconds(costs.overhead)}"
    even = plan.request.as_shown(plan.baseline.split)
    split = f" as {with_repeats(even)}" if even else ""
    time = plan.timeline.format_length(plan.baseline.makespan)
    return printable(f"{words}. {baseline_title(plan)} takes {time}{split}.")


def basis_of(state: RacedPlan) -> str:
    """What to call the plan's gain: "ideal" for costs in ticks, which describe no real machine."""
    return state.plan.timeline.source if state.plan.costs.in_seconds else "ideal"


def race_sentence(state: RacedPlan) -> str:
    if not state.speedup:
        return ""
    plan, race = state.plan, state.race
    words = [f"{state.source.capitalize()}, the plan is {state.speedup.sentence('1F1B')}."]
    row = replace(race.rows[PLAN_JOB], label="The plan")
    words.append(why_not_as_predicted(race, row, (plan.as_run, plan.baseline_as_run)))
    if check := race.verification:
        words.append(f"Its gradients are within {check.gradient_error:.0e} of one process's.")
    return printable(" ".join(filter(None, words)))
