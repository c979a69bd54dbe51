"""Recording torch's schedules: one in a `pipetui.record` block, or any under `pipetui record`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from msgspec import structs

from pipetui.events.records import Header
from pipetui.recording import torch_private
from pipetui.recording.faults import warn, warn_unrecorded
from pipetui.recording.hooks import Method, wrapped
from pipetui.recording.probe import Probe, header_of
from pipetui.recording.recorder import Recorder
from pipetui.recording.stages import tokens_in, wrappers_of
from pipetui.recording.whole_job import WholeJob

_unwritable: set[str] = set()
# By the schedule's id. A second set of hooks would report each action inside the first's.
_being_recorded: dict[int, str] = {}


@contextmanager
def recording(schedule: Any, path: str | os.PathLike[str], *, memory: bool) -> Iterator[None]:
    """`pipetui.record`."""
    if not torch_private.is_schedule(schedule):
        raise TypeError(
            "pipetui.record takes a schedule from torch.distributed.pipelining, such as "
            f"Schedule1F1B(stage, ...), and not a {type(schedule).__name__}."
        )
    folder = os.fspath(path)
    with ExitStack() as block:
        if (outer := _being_recorded.get(id(schedule))) is not None:
            warn(
                f"pipetui already records this schedule to {outer}, so the inner block does "
                "nothing."
            )
        elif folder not in _unwritable:
            try:
                block.enter_context(_recorded(schedule, folder, memory))
            except Exception as error:
                _unwritable.add(folder)
                warn_unrecorded(folder, error)
        yield


@contextmanager
def _recorded(schedule: Any, folder: str, memory: bool) -> Iterator[None]:
    recorder, ending = Recorder(folder, _header(schedule), _device(schedule)), None
    _being_recorded[id(schedule)] = folder
    try:
        with _timed(schedule, recorder, memory):
            yield
    except BaseException as error:
        ending = error
        raise
    finally:
        del _being_recorded[id(schedule)]
        recorder.close(ending)
        if recorder.has_failed:
            _unwritable.add(folder)


def watch(pipelining: ModuleType, job: WholeJob) -> None:
    """Records each step of any schedule. Between steps, nothing is left on it or keeps it alive."""
    headers: WeakKeyDictionary[Any, Header] = WeakKeyDictionary()

    def recorder_for(schedule: Any) -> Recorder | None:
        if (folder := _being_recorded.get(id(schedule))) is not None:
            job.leave_out(f"pipetui leaves a schedule to the script, which records it to {folder}.")
            return None
        if schedule not in headers:
            headers[schedule] = _header(schedule)
        trains = torch_private.runs_backwards(schedule)
        return job.recorder_for(headers[schedule], _device(schedule), trains=trains)

    def watched(step: Method) -> Method:
        @wraps(step)
        def hook(schedule: Any, /, *args: Any, **kwargs: Any) -> Any:
            with ExitStack() as hooks:
                with job.guarded():
                    if job.is_recording and (recorder := recorder_for(schedule)):
                        hooks.enter_context(_timed(schedule, recorder, memory=False))
                return step(schedule, *args, **kwargs)

        return hook

    for name in torch_private.SCHEDULE_BASES:
        base = torch_private.need(pipelining.schedules, name)
        base.step = watched(base.step)


@contextmanager
def _timed(schedule: Any, recorder: Recorder, memory: bool) -> Iterator[None]:
    stages = torch_private.stages_of(schedule)
    probe = Probe(
        schedule, recorder.sink, measure_memory=memory, keep_losses=True, on_fault=recorder.fail
    )

    def recorded(run_step: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            def count_tokens() -> int | None:
                has_batch = any(stage.is_first for stage in stages)
                return tokens_in(*torch_private.inputs_in(args, kwargs)) if has_batch else None

            run, is_eval = partial(run_step, *args, **kwargs), not stages[0].has_backward
            return recorder.record_step(run, probe, count_tokens, forward_only=is_eval)

        return hook

    with probe.installed(), wrapped(schedule, torch_private.STEP_METHOD, recorded):
        yield


def _header(schedule: Any) -> Header:
    stages = torch_private.stages_of(schedule)
    return structs.replace(
        header_of(schedule),
        group=dist.get_process_group_ranks(stages[0].group or dist.group.WORLD),
        wrappers={str(stage.stage_index): wrappers_of(stage.submod) for stage in stages},
        sums_losses=not getattr(schedule, "scale_grads", False),
    )


def _device(schedule: Any) -> torch.device:
    return torch.device(torch_private.stages_of(schedule)[0].device)
