"""How much shorter a step would be if one rank were ordinary, for each rank: the job's map."""

from collections.abc import Mapping, Sequence
from statistics import median_low

from pipetui.costs.stages import StageCosts
from pipetui.traces.findings.digest import Ranks, RankTimes
from pipetui.traces.findings.twins import Replica, Twins

# A rank whose excess is less than this share of a step is ordinary, and needs no simulation.
_LEAST_EXCESS = 0.005


def gains_of(
    twins: Twins, times: Mapping[int, RankTimes], period: float
) -> dict[Ranks, tuple[float, ...]]:
    """Each rank's gain, as a share of the job's step. `times` are the means, by job rank.

    An ordinary rank takes no longer than the median of its twins, or of all ranks. So a slow device
    stands out alone, and a heavy stage on every replica. A gain is that of the rank's own pipeline,
    or else two slow replicas would hide each other.
    """
    rows = [[times[rank] for rank in replica.ranks] for replica in twins.replicas]
    of_all = _medians([own for row in rows for own in row])
    ordinary = [
        RankTimes(*map(min, of_all, _medians(column))) for column in zip(*rows, strict=True)
    ]
    return {
        replica.ranks: tuple(
            min(1.0, gain / period) for gain in _gains(replica, row, ordinary, period)
        )
        for replica, row in zip(twins.replicas, rows, strict=True)
    }


def _medians(times: Sequence[RankTimes]) -> RankTimes:
    return RankTimes(*map(median_low, zip(*times, strict=True)))


def _gains(
    replica: Replica, times: Sequence[RankTimes], ordinary: Sequence[RankTimes], period: float
) -> list[float]:
    busy = [own.busy for own in times]
    as_it_is, gains = replica.ideal(_costs(replica, busy)), []
    for rank, (own, usual) in enumerate(zip(times, ordinary, strict=True)):
        gain = min(own.late, max(0.0, own.gap - usual.gap))
        if own.busy - usual.busy >= _LEAST_EXCESS * period:
            mended = _costs(replica, [*busy[:rank], usual.busy, *busy[rank + 1 :]])
            gain += max(0.0, as_it_is - replica.ideal(mended))
        gains.append(gain)
    return gains


def _costs(replica: Replica, busy: Sequence[float]) -> StageCosts:
    """The replica's costs, scaled so that each rank computes for so many seconds of a step."""
    pairs = enumerate(zip(busy, replica.busy, strict=True))
    factors = {rank: wanted / usual if usual else 1.0 for rank, (wanted, usual) in pairs}
    return replica.with_ranks_scaled(replica.costs, factors)
