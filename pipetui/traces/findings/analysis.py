"""What is known of a whole job: its findings, its iterations, and its costs for a plan."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from msgspec import structs

from pipetui.base.text import numbered
from pipetui.simulator.measured_costs import median_costs
from pipetui.simulator.measured_job import MeasuredJob
from pipetui.traces.findings import account
from pipetui.traces.findings.between_steps import between_finding, mean_times, per_iteration
from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.finding import Cause, Finding
from pipetui.traces.findings.gains import gains_of
from pipetui.traces.findings.tally import Iterations, Point, Sample, Tally
from pipetui.traces.findings.twins import Replica, Twins, slow_rank_findings
from pipetui.traces.findings.uneven import uneven_loss
from pipetui.traces.findings.unusual import unusual_steps

# A smaller share than this is in the account, but is no finding.
_LEAST_SHARE = {
    Cause.BUBBLE: 0.05,
    Cause.IMBALANCE: 0.05,
    Cause.HAND_OFFS: 0.1,
    Cause.BETWEEN_STEPS: 0.1,
    Cause.SLOW_RANK: 0.05,
    Cause.UNEVEN: 0.03,
    Cause.SLOW_STEP: 0.0,
    Cause.SLOWDOWN: 0.0,
    Cause.PERIODIC_PAUSE: 0.0,
    Cause.SCATTERED_PAUSES: 0.01,
}
# The causes that a plan should not be made around.
_OF_A_DEVICE = Cause.SLOW_RANK, Cause.SLOWDOWN
# A later replica is the slowest only if it is behind the first by more than noise.
_NOISE = 1.05


@dataclass(frozen=True, eq=False)
class Analysis:
    """Of so many `steps`. `shares` add up to 1, and `between` is an iteration's, by job rank.

    `gains` has, for each pipeline's ranks, the share of a step to be gained if it were ordinary.
    """

    steps: int = 0
    findings: tuple[Finding, ...] = ()
    shares: Mapping[str, float] = field(default_factory=dict)
    iterations: Iterations | None = None
    between: Mapping[int, RankTimes] = field(default_factory=dict)
    slowest: Ranks = ()
    points: tuple[Point, ...] = ()
    measured: Mapping[Ranks, MeasuredJob] = field(default_factory=dict)
    gains: Mapping[Ranks, tuple[float, ...]] = field(default_factory=dict)

    @property
    def slow_ranks(self) -> set[int]:
        return {r for each in self.findings if each.cause in _OF_A_DEVICE for r in each.ranks}

    @property
    def tokens_per_second(self) -> float | None:
        """Of one pipeline."""
        each = self.iterations
        return each.tokens / each.seconds if each and each.tokens else None

    def report(self) -> dict[str, Any]:
        return {
            "findings": [finding.report() for finding in self.findings],
            "iteration_seconds": self.iterations and self.iterations.seconds,
            "steps_per_iteration": self.iterations and self.iterations.steps,
            "time_shares": dict(self.shares) or None,
            "job_map": [
                {"rank": rank, "gain": gain}
                for ranks, gains in self.gains.items()
                for rank, gain in zip(ranks, gains, strict=True)
            ],
            "between_steps": [
                {"rank": rank, "seconds": own.gap, "optimizer": own.optimizer, "loader": own.loader}
                for rank, own in self.between.items()
            ],
        }


def analyse(tally: Tally, peers: Mapping[int, Ranks]) -> Analysis:
    """`peers` has each job rank's tensor- and context-parallel ones."""
    unusual = unusual_steps(tally)
    usual, period = unusual.usual, unusual.period
    replicas = _replicas(tally, unusual.sampled(is_after=False))
    # After a slowdown the job is judged by the steps before it, and shown and planned as it is now.
    present = _replicas(tally, unusual.sampled(is_after=True)) if unusual.slowdown else replicas
    groups, slowest = _by_shape(replicas), _slowest(replicas)
    twins, pipelines = groups[slowest.latest.shape], [each.ranks for each in replicas]
    numbers = {sample.serial: sample.number for sample in tally.sampled}
    slow_ranks = [
        finding
        for group in groups.values()
        for finding in slow_rank_findings(group, period, pipelines, numbers)
    ]
    slow_seconds = period * max((finding.share for finding in slow_ranks), default=0.0)
    uneven, lost = uneven_loss(twins), unusual.lost | {Cause.SLOW_RANK: slow_seconds}
    parts = account.account(twins, slowest, usual, period, lost, uneven)
    # Medians need not add up to the mean.
    period, mean = max(period, sum(parts.values())), period
    # What uneven microbatches explain is not put down to a slow rank as well.
    scale = (
        (parts[Cause.SLOW_RANK] / slow_seconds if uneven and slow_seconds else 1) * mean / period
    )
    shares = {str(name): part / period for name, part in parts.items()}

    blaming = unusual.findings(period, pipelines)
    blaming += [structs.replace(each, share=each.share * scale) for each in slow_ranks]
    findings = [
        *(_with_peers(finding, peers) for finding in blaming),
        *account.imbalance_findings(twins, shares[Cause.IMBALANCE], pipelines),
        account.bubble_finding(twins, slowest, parts, period),
        account.hand_off_finding(slowest, shares[Cause.HAND_OFFS]),
    ]
    if uneven:
        findings.append(uneven.finding(twins, period))
    if between := parts[Cause.BETWEEN_STEPS]:
        findings.append(between_finding(mean_times(usual), between, period, pipelines))
    findings = [each for each in findings if each.share >= _LEAST_SHARE[each.cause]]
    iterations, outside = tally.iterations(), between + parts[account.REPLICAS]
    means = mean_times(unusual.counted)
    return Analysis(
        steps=tally.count,
        findings=tuple(sorted(findings, key=lambda finding: -finding.share)),
        shares=shares,
        iterations=iterations,
        between=per_iteration(usual, iterations.steps) if iterations else {},
        slowest=_slowest(present).ranks,
        points=tuple(tally.points),
        measured={each.ranks: _measured(each, outside, findings, tally.count) for each in present},
        gains=dict(
            sorted(
                pair for each in groups.values() for pair in gains_of(each, means, period).items()
            )
        ),
    )


def _replicas(tally: Tally, samples: Sequence[Sample]) -> list[Replica]:
    """Each pipeline with these of its steps, or with all that were sampled if it has none."""
    replicas = []
    for ranks, latest in sorted(tally.latest.items()):
        for chosen in (samples, tally.sampled):
            if steps := {s.serial: s.pipelines[ranks] for s in chosen if ranks in s.pipelines}:
                replicas.append(Replica(ranks, latest, steps))
                break
    return replicas


def _with_peers(finding: Finding, peers: Mapping[int, Ranks]) -> Finding:
    """Peers wait for each other inside every action, so the records cannot tell them apart."""
    if not (others := sorted(peer for rank in finding.ranks for peer in peers.get(rank, ()))):
        return finding
    who = numbered("job rank", others, 8)
    words = f"The cause may as well be on a tensor- or context-parallel peer: {who}."
    ranks = tuple(sorted({*finding.ranks, *others}))
    return structs.replace(finding, ranks=ranks, statement=f"{finding.statement} {words}")


def _by_shape(replicas: Sequence[Replica]) -> dict[tuple[int, int, int], Twins]:
    groups: dict[tuple[int, int, int], list[Replica]] = defaultdict(list)
    for each in replicas:
        groups[each.latest.shape].append(each)
    return {shape: Twins(group) for shape, group in groups.items()}


def _slowest(replicas: Sequence[Replica]) -> Replica:
    def length(own: Replica) -> float:
        seconds = own.ideal(own.costs) + fmean(step.late for step in own.steps.values())
        return seconds * (_NOISE if own is replicas[0] else 1)

    return max(replicas, key=length)


def _measured(own: Replica, between: float, findings: Sequence[Finding], steps: int) -> MeasuredJob:
    costs = median_costs([step.alone for step in own.steps.values()])
    return MeasuredJob(own.latest, costs, steps, between, slow_rank_notes(own.ranks, findings))


def slow_rank_notes(ranks: Ranks, findings: Sequence[Finding]) -> tuple[str, ...]:
    """For a plan from the costs of the pipeline with these ranks."""
    return tuple(
        f"{finding.statement} These costs "
        + ("include that." if {*finding.ranks} & {*ranks} else "are another replica's.")
        for finding in findings
        if finding.cause in _OF_A_DEVICE and finding.ranks
    )
