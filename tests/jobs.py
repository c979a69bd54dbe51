"""Whole jobs written as recordings, by a timing loop of their own, with known faults put in."""

import json
import random
from contextlib import ExitStack

from pipetui.schedules import catalog

EPOCH, FORWARD = 1_800_000_000.0, 0.02
LENGTHS = {"F": 1, "B": 2, "I": 1, "W": 1}


def write(
    folder,
    name="1f1b",
    processes=2,
    microbatches=4,
    replicas=1,
    steps=20,
    slowness=lambda _step, _rank, _stage: 1,
    lengths=lambda _step, _replica, _microbatch: 1,
    between=lambda _step, _rank: {},
    latency=1e-4,
    jitter=0.05,
    skew=lambda _rank: 0,
    evaluates=lambda _step: False,
    **header,
):
    """Rank r of replica d is the job's rank r × replicas + d. Steps count from 1 here.

    `between` gives seconds before a step, by part. As under DDP, each stage's last backward ends
    when its slowest twin's does.
    """
    schedule, noise = catalog.build(name, processes, microbatches), random.Random(1)
    graph, ranks = schedule.graph, range(processes * replicas)
    lasts = set({action.stage: node for node, action in enumerate(graph.actions)}.values())
    free = [0.0] * len(ranks)
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"rank-{r}.jsonl").open("w")) for r in ranks]

        def say(rank, /, **record):
            for key in {"time", "start", "end"} & record.keys():
                record[key] += EPOCH + skew(rank)
            files[rank].write(json.dumps(record) + "\n")

        shape = {"processes": processes, "stages": schedule.stages, "microbatches": microbatches}
        for rank in ranks:
            own, group = rank // replicas, list(ranks[rank % replicas :: replicas])
            about = {"schedule": name, "order": schedule.strings()[own], "group": group, **header}
            say(rank, type="header", version=1, rank=own, **shape, **about)
        for step in range(1, steps + 1):
            ends, is_eval = {}, evaluates(step)
            for rank in ranks:
                parts = between(step, rank)
                free[rank] += 1e-4 + sum(parts.values())
                known = {part: parts.get(part) for part in ("optimizer", "loader")}
                about = {"forward_only": is_eval, "tokens": 1000, **known}
                say(rank, type="step", step=step - 1, time=free[rank], **about)
            for node in graph.order:
                stage, kind, microbatch = action = graph.actions[node]
                if is_eval and kind != "F":
                    continue
                twins = range(graph.ranks[node] * replicas, (graph.ranks[node] + 1) * replicas)
                for replica, rank in enumerate(twins):
                    start = free[rank]
                    if graph.links[node]:
                        start = max(start, ends[graph.sources[node], replica] + latency)
                        say(rank, type="wait", start=free[rank], end=start)
                    say(rank, type="begin", action=str(action), time=start)
                    length = FORWARD * LENGTHS[kind] * slowness(step, rank, stage)
                    length *= lengths(step, replica, microbatch)
                    free[rank] = start + length * noise.uniform(1 - jitter, 1 + jitter)
                together = max(free[rank] for rank in twins)
                for replica, rank in enumerate(twins):
                    ends[node, replica] = free[rank] = together if node in lasts else free[rank]
                    say(rank, type="end", action=str(action), time=free[rank])
            for rank in ranks:
                say(rank, type="done", step=step - 1, time=free[rank])
        for rank in ranks:
            say(rank, type="closed")
    return folder
