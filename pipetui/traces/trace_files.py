"""Reading Chrome traces: pipetui's own exports, torch.profiler's, or a whole job's spans."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.files import protect_input
from pipetui.traces.chrome import EXPORT_KEY, read_chrome_trace
from pipetui.traces.exported_job import with_diagnosis
from pipetui.traces.job_steps import JobSteps
from pipetui.traces.json_stream import NotATraceError, TraceFile, as_dict
from pipetui.traces.loaded import EXPORT, LoadedJob, Pipeline, Progress
from pipetui.traces.rank_file import NotYetError
from pipetui.traces.span_trace import is_span_trace, read_span_traces


def read_traces(
    files: list[Path],
    sizes: list[int],
    named: Sequence[Path],
    wanted: int | None,
    progress: Progress | None,
) -> LoadedJob:
    """The job in these files. One that is no trace is left out, unless the user `named` it."""
    before, total = dict(zip(files, accumulate([0, *sizes]), strict=False)), sum(sizes)

    def on_position(path: Path, position: int) -> None:
        if progress:
            progress(min(total, before[path] + position), total)

    traces, notes = [], []
    for path in files:
        try:
            traces.append(TraceFile(path))
        except NotATraceError:
            if path in named:
                raise
            notes.append(f"{path.name} is not a trace, and is left out.")
    if not traces:
        # A job's folder may hold its configuration before any rank has written.
        raise NotYetError(f"{files[0].parent} holds no recording, and its JSON is not a trace.")
    exports = [trace for trace in traces if EXPORT_KEY in trace.head]
    if len(exports) == len(traces):
        inputs = files
        loaded = _read_exports(exports, on_position)
    else:
        from pipetui.traces.profiler.reader import read_profiler_traces

        inputs = [path for path in files if all(path != each.path for each in exports)]
        notes += [
            f"{trace.path.name} is pipetui's own export, and is left out." for trace in exports
        ]
        others = [trace for trace in traces if trace not in exports]
        read = read_span_traces if is_span_trace(others[0]) else read_profiler_traces
        loaded = read(others, on_position, wanted)
        notes += [
            f"{f.path.name} is cut off, and is read up to there." for f in others if f.is_cut_off
        ]
    for path in inputs:
        protect_input(path)
    return replace(loaded, notes=(*notes, *loaded.notes))


def _read_exports(files: list[TraceFile], on_position: Callable[[Path, int], None]) -> LoadedJob:
    """The job in pipetui's own exports, each of which is one step."""
    steps = tuple(read_chrome_trace(file, partial(on_position, file.path)) for file in files)
    ranks, job = steps[-1].job_ranks or tuple(range(steps[-1].processes)), JobSteps()
    for step in steps:
        if step.now is None and step.size and step.shape == steps[-1].shape:
            job.add({ranks: step})
    loaded = LoadedJob(EXPORT, (Pipeline(ranks, steps, len(steps)),), (), job.analysis)
    packed, *others = (as_dict(file.head[EXPORT_KEY]).get("job") for file in files)
    if packed is None or any(other != packed for other in others):
        return loaded
    try:
        return with_diagnosis(loaded, packed)
    except ValueError:
        raise InputError(f"{files[0].path}: its job's findings are damaged.") from None
