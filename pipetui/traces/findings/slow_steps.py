"""Single steps that took much longer than similar ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pipetui.base.text import numbered
from pipetui.traces.findings.delays import Delay, Origin, StepKinds
from pipetui.traces.findings.digest import Ranks
from pipetui.traces.findings.finding import Cause, Finding, times

# A slow step is longer than the median by all of these: a share of it, a number of its median
# deviations, and seconds. Identical work on a shared machine varies by half.
_LEAST_EXCESS, _LEAST_DEVIATIONS, _LEAST_SECONDS = 0.6, 8, 0.05
_MOST_FINDINGS = 3
_ADVICE = {
    "busy": "Look at that batch, and at what else ran on that machine then.",
    "loader": "Try more workers or more prefetching.",
    "optimizer": "Look at what else ran on that machine then.",
    "gap": "Look at what the script does then, such as saving a checkpoint.",
}


def slow_steps(kinds: StepKinds, explained: Collection[int]) -> list[Delay]:
    """The job's slow steps, the worst first, without those whose serials are `explained`."""
    found = []
    for alike in kinds.alike.values():
        usual = alike.period
        least = max(_LEAST_EXCESS * usual, _LEAST_DEVIATIONS * alike.deviation, _LEAST_SECONDS)
        found += [
            alike.delay(sample, weight)
            for sample, weight in alike.weighted
            if sample.period - usual > least and sample.serial not in explained
        ]
    return sorted(found, key=lambda step: -step.excess)


def is_settling(step: Delay) -> bool:
    """Whether this is an early step, and no slower than allocating state can make one."""
    is_moderate = step.excess < 2 * (step.sample.period - step.excess)
    return step.sample.is_early and (is_moderate or step.origin.place == "optimizer")


def slow_step_findings(
    steps: Sequence[Delay], total: float, pipelines: Collection[Ranks]
) -> list[Finding]:
    """A finding for each origin of slow steps. `total` is the seconds of all the job's steps."""
    by_origin: dict[Origin, list[Delay]] = defaultdict(list)
    for step in steps:
        by_origin[step.origin].append(step)
    findings = []
    for origin, alike in by_origin.items():
        worst, numbers = alike[0], tuple(dict.fromkeys(step.sample.number for step in alike))
        ratio = times(worst.sample.period / (worst.sample.period - worst.excess))
        subject = numbered("Step", sorted(numbers), 4)
        if any(step.weight > 1 for step in alike):
            subject = (
                f"About {sum(step.weight for step in alike):,.0f} steps, such as {numbers[0]},"
            )
        is_plural = len(numbers) > 1
        statement = f"{subject} {'were' if is_plural else 'was'} slow"
        if origin.ranks:
            statement += f", starting on {origin.words(pipelines)}"
        statement += (
            f": up to {ratio} the usual time." if is_plural else f": {ratio} the usual time."
        )
        if origin.ranks:
            advice = _ADVICE[origin.place]
        else:
            clue, advice = _without_origin(worst)
            statement += f" {clue}"
        share = sum(step.lost for step in alike) / total
        findings.append(Finding(Cause.SLOW_STEP, origin.ranks, share, statement, advice, numbers))
    return sorted(findings, key=lambda finding: -finding.share)[:_MOST_FINDINGS]


def _without_origin(step: Delay) -> tuple[str, str]:
    """What the records show, and the advice. A long microbatch adds more in waits than in work."""
    if sizes := [size for digest in step.sample.pipelines.values() for size in digest.sizes]:
        return f"The longest microbatch took {times(max(sizes))} the mean.", "Look at that batch."
    return "No rank's own work explains it.", "A profiler trace of such a step may show why."
