"""`pipetui.record`: the probe, on a schedule in someone else's training loop."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from pipetui.events.codec import encode
from pipetui.events.records import Closed, Header, StepBegan, StepEnded
from pipetui.files import reason
from pipetui.recording import torch_private
from pipetui.recording.device_sink import sink_for
from pipetui.recording.folder import RankWriter, make_room, rank_path, warn
from pipetui.recording.probe import Method, Probe, cause_of, wrapped
from pipetui.recording.sink import steady_unix_time


@dataclass
class _Progress:
    header: Header
    steps: int = 0


# A `with` block that is entered again, say once an epoch, carries on in the same file.
_progress: dict[Path, _Progress] = {}
_unwritable: set[str] = set()
# By the schedule's id. A second set of hooks would report each action inside the first's.
_being_recorded: dict[int, str] = {}


@contextmanager
def recording(schedule: Any, path: str | os.PathLike[str], *, memory: bool) -> Iterator[None]:
    if not torch_private.is_schedule(schedule):
        raise TypeError(
            "pipetui.record takes a schedule from torch.distributed.pipelining, such as "
            f"Schedule1F1B(stage, ...), and not a {type(schedule).__name__}."
        )
    recorder = _start(schedule, os.fspath(path), memory)
    if recorder is None:
        yield
        return
    _being_recorded[id(schedule)] = os.fspath(path)
    try:
        with wrapped(schedule, torch_private.STEP_METHOD, recorder.timed):
            yield
    except BaseException as error:
        left_early = isinstance(error, SystemExit | GeneratorExit) and not any(error.args)
        recorder.close(None if left_early else error)
        raise
    finally:
        del _being_recorded[id(schedule)]
    recorder.close(None)


def _start(schedule: Any, folder: str, memory: bool) -> "_Recorder | None":
    if (outer := _being_recorded.get(id(schedule))) is not None:
        warn(f"pipetui already records this schedule to {outer}, so the inner block does nothing.")
        return None
    if folder in _unwritable:
        return None
    try:
        return _Recorder(schedule, folder, memory)
    except torch_private.UnsupportedTorchError as error:
        problem = str(error)
    except (OSError, ValueError, RuntimeError) as error:
        problem = f"pipetui cannot record to {folder}: {reason(error)}."
    _unwritable.add(folder)
    warn(f"{problem} Training goes on unrecorded.")
    return None


class _Recorder:
    def __init__(self, schedule: Any, folder: str, memory: bool) -> None:
        torch_private.check_hook_points(schedule)
        self._folder = folder
        self._stage = torch_private.stages_of(schedule)[0]
        device = torch.device(self._stage.device)
        with ExitStack() as undo:
            self._sink = sink_for(device, self._write, steady_unix_time, paced=True)
            undo.callback(self._sink.close)
            self._probe = Probe(schedule, self._sink, measure_memory=memory, keep_losses=True)
            group = dist.get_process_group_ranks(self._stage.group or dist.group.WORLD)
            self._open(self._probe.header()._replace(group=group))
            undo.pop_all()
        if device.type not in ("cpu", "cuda"):
            warn(f"pipetui records when work is queued on {device.type}, and not when it runs.")

    def _open(self, header: Header) -> None:
        folder, rank = Path(self._folder).expanduser().absolute(), dist.get_rank()
        path = rank_path(folder, rank)
        earlier = _progress.get(path)
        is_new = earlier is None or earlier.header != header or not path.exists()
        if is_new:
            make_room(folder, rank, dist.get_world_size())
            _progress[path] = _Progress(header)
        self._writer, self._progress = RankWriter(path), _progress[path]
        if is_new:
            self._writer.write(encode(header).encode())

    def _write(self, lines: bytes) -> None:
        self._writer.write(lines)

    def timed(self, run_step: Method) -> Method:
        def hook(*args: Any, **kwargs: Any) -> Any:
            if self._writer.has_failed:
                return run_step(*args, **kwargs)
            sink, step = self._sink, self._progress.steps
            self._progress.steps += 1
            sink.add(StepBegan(step, sink.now(), forward_only=not self._stage.has_backward))
            sink.flush()
            with self._probe.watching():
                result = run_step(*args, **kwargs)
            loss = self._probe.mean_loss()
            value = None if loss is None else sink.value_of(loss)
            sink.add(StepEnded(step, sink.now(), value))
            sink.flush()
            return result

        return hook

    def close(self, error: BaseException | None) -> None:
        try:
            if error is None:
                self._sink.drain()
        finally:
            self._sink.close()
            self._writer.write(encode(Closed(cause_of(error) if error else "")).encode())
            self._writer.close()
            if self._writer.has_failed:
                _unwritable.add(self._folder)
