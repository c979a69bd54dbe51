"""What a job says of how it is cut: its degrees, its layers, and which pipelines are peers."""

from collections.abc import Collection, Mapping

from msgspec import Struct, structs

from pipetui.events.records import Count, Degrees, Header
from pipetui.traces.findings.digest import Ranks


class Parallelism(Struct, frozen=True):
    """Each figure is None where the job did not say."""

    degrees: Degrees | None = None
    stage_layers: tuple[Count, ...] | None = None
    mtp_layers: Count = 0

    @classmethod
    def of(cls, headers: Collection[Header]) -> "Parallelism":
        """From the headers of one whole pipeline."""
        first = next(iter(headers))
        known = {stage: n for header in headers for stage, n in (header.layers or {}).items()}
        layers = [known[stage] for stage in map(str, range(first.stages)) if stage in known]
        is_whole = len(layers) == first.stages and any(layers)
        return cls(first.degrees, tuple(layers) if is_whole else None, first.mtp_layers)

    def report(self) -> dict[str, object]:
        degrees = self.degrees and structs.asdict(self.degrees)
        return {"degrees": degrees, "stage_layers": self.stage_layers}


def peers_by_lead(replicas: Mapping[Ranks, int | None]) -> dict[Ranks, list[Ranks]]:
    """The first pipeline of each replica, with its others. None stands for a replica of its own.

    Tensor- and context-parallel peers meet in every action, so one of them shows the time of all.
    """
    leads: dict[int, Ranks] = {}
    peers: dict[Ranks, list[Ranks]] = {}
    for ranks, replica in sorted(replicas.items()):
        lead = ranks if replica is None else leads.setdefault(replica, ranks)
        if lead == ranks:
            peers[lead] = []
        else:
            peers[lead].append(ranks)
    return peers


def peers_by_rank(peers: Mapping[Ranks, list[Ranks]]) -> dict[int, Ranks]:
    """For each job rank of a lead pipeline that has peers, those at its place."""
    return {
        rank: tuple(other[place] for other in others if len(other) == len(lead))
        for lead, others in peers.items()
        for place, rank in enumerate(lead)
        if others
    }
