"""torch.profiler traces written from a simulated step, so that the right answer is known."""

import gzip
import json
from itertools import count

from pipetui.schedules.actions import parts

START = 7_000_000_000_000.0


def event(category, name, start, end, **args):
    times = {"ts": START + start * 1e6, "dur": (end - start) * 1e6}
    return {"ph": "X", "cat": category, "name": name, "pid": 7, "tid": 7, **times, "args": args}


def step_events(timeline, rank, shift, evidence, numbers):
    """As in torch, a label starts when the rank reaches the action, and so includes its wait."""
    spans, free = {span.action: span for span in timeline.lanes[rank].spans}, shift
    placement = {stage: lane.rank for lane in timeline.lanes for stage in lane.stages}
    for slot, _, slot_end in timeline.lanes[rank].slots():
        reached = free
        for stage, kind, microbatch in parts(slot):
            span = spans[stage, kind, microbatch]
            start, end = span.start + shift, span.end + shift
            sender = placement.get(stage + (-1 if kind == "F" else 1), rank)
            if "receives" in evidence and kind != "W" and sender != rank:
                if timeline.name != "gpipe":
                    name = f"PP:{stage}RECV_{'F' if kind == 'F' else 'B'}{microbatch}"
                    yield event("user_annotation", name, reached, reached + 2e-6)
                posted = reached + 1e-6
                reached += 3e-6 * (timeline.name != "gpipe")
                yield event("user_annotation", "gloo:recv", posted, max(start, posted + 8e-6))
            if "operators" in evidence:
                name = "aten::mm" if kind == "F" else "autograd::engine::evaluate_function: Mm"
                yield event("cpu_op", name, start + 1e-5, end - 1e-6)
        if timeline.name == "gpipe":
            label = f"{'Forward' if slot.kind == 'F' else 'Backward'} {slot.microbatch}"
        else:
            label = f"PP:{slot}"
        free = slot_end + shift
        if "kernels" not in evidence:
            yield event("user_annotation", label, reached, free)
            continue
        # The host runs far ahead of the GPU, whose NCCL kernel spins from the last action's end.
        queued = shift - 0.5 + (span.start + 1e-4) / 100
        yield event("user_annotation", label, queued, queued + 5e-6)
        for name, since, until in (
            ("ncclDevKernel_SendRecv", reached, start),
            ("gemm", start, end),
        ):
            number = next(numbers)
            launch = queued + 1e-6, queued + 2e-6
            yield event("cuda_runtime", "cudaLaunchKernel", *launch, correlation=number)
            yield event("kernel", name, since, until, correlation=number)


def document(timeline, rank, steps=(0, 1), evidence=("receives", "operators"), offset=0.0):
    events, numbers = [], count(1)
    for step in steps:
        shift = 10.0 * step + offset
        events.append(event("user_annotation", f"ProfilerStep#{step}", shift - 1, shift + 8))
        events += step_events(timeline, rank, shift, evidence, numbers)
    info = {"backend": "gloo", "rank": rank, "world_size": timeline.processes}
    return {"schemaVersion": 1, "distributedInfo": info, "traceEvents": events}


def save(path, content):
    data = json.dumps(content).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write(folder, timeline, offsets=None, **options):
    for rank in range(timeline.processes):
        content = document(timeline, rank, offset=offsets[rank] if offsets else 0.0, **options)
        save(folder / f"worker{rank}.pt.trace.json{'.gz' * (rank % 2)}", content)
    return folder
