"""One rank's recording: its file, its clock and its steps, whichever framework runs them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import torch
import torch.distributed as dist

from pipetui.base.files import user_path
from pipetui.events.codec import encode
from pipetui.events.records import Closed, Header, StepBegan, StepEnded
from pipetui.recording.between import BetweenSteps
from pipetui.recording.device_sink import sink_for
from pipetui.recording.faults import cause_of, is_failure, warn
from pipetui.recording.folder import RankWriter, make_room, rank_path
from pipetui.recording.sink import steady_unix_time
from pipetui.schedules.actions import INPUT
from pipetui.schedules.cautions import DDP, why_not_split

Result = TypeVar("Result")


class StepHooks(Protocol):
    """A framework's hooks, which report a step's actions to the recorder's sink."""

    def step(self) -> AbstractContextManager[None]:
        """The block around one step."""

    def mean_loss(self) -> torch.Tensor | None:
        """The mean over the latest step's microbatches. None on a rank that has no loss."""


@dataclass
class _Progress:
    """How far this process has come in a rank's file."""

    header: Header
    steps: int = 0


# A recorder that is started again, say once an epoch, carries on in the same file.
_progress: dict[Path, _Progress] = {}


class Recorder:
    """Records from now until `close`. Once it is made, none of its faults reaches the training."""

    def __init__(self, folder: str, header: Header, device: torch.device) -> None:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a CUDA graph is being captured")
        self.header, self._has_fault = header, False
        with ExitStack() as undo:
            self.sink = sink_for(device, self._write, steady_unix_time, paced=True)
            undo.callback(self.sink.close)
            self._open(folder)
            self._between = BetweenSteps(self.sink, self.fail)
            undo.enter_context(self._between.installed())
            self._undo = undo.pop_all()
        if device.type not in ("cpu", "cuda"):
            warn(f"pipetui records when work is queued on {device.type}, and not when it runs.")

    def _open(self, name: str) -> None:
        header, folder, rank = self.header, user_path(name).absolute(), dist.get_rank()
        path = rank_path(folder, rank)
        earlier = _progress.get(path)
        is_new = earlier is None or earlier.header != header or not path.exists()
        if is_new:
            make_room(folder, rank, dist.get_world_size())
            _progress[path] = _Progress(header)
        self._writer, self._progress = RankWriter(path), _progress[path]
        if is_new:
            self._writer.write(encode([header]))
            has_ddp = any(DDP in names for names in (header.wrappers or {}).values())
            if has_ddp and any(INPUT in action for action in header.order):
                warn(f"pipetui: this schedule splits backwards, and {why_not_split([DDP])}.")

    @property
    def has_failed(self) -> bool:
        return self._has_fault or self._writer.has_failed

    def _write(self, lines: bytes) -> None:
        if not self._has_fault:
            self._writer.write(lines)

    def fail(self, error: Exception) -> None:
        if not self.has_failed:
            self._has_fault = True
            cause = cause_of(error).rstrip(".")
            warn(f"pipetui's recorder failed ({cause}). Training goes on unrecorded.")

    def skip_step(self) -> None:
        """Leaves out a step's number, so that its time is not taken for time between steps."""
        self._progress.steps += 1

    def record_step(
        self,
        run: Callable[[], Result],
        hooks: StepHooks,
        count_tokens: Callable[[], int | None],
        *,
        forward_only: bool,
    ) -> Result:
        """Runs one step of the job under the hooks, and gives its result."""
        sink, step = self.sink, self._progress.steps
        self._progress.steps += 1
        if self.has_failed or sink.is_paused:
            return run()
        with ExitStack() as hooked:
            try:
                tokens, between = count_tokens(), self._between.end()
                sink.add(StepBegan(step, sink.now(), False, forward_only, tokens, *between))
                if sink.is_eager:
                    sink.flush()
                hooked.enter_context(hooks.step())
            except Exception as error:
                self.fail(error)
            result = run()
        try:
            loss = hooks.mean_loss()
            value = None if loss is None else sink.value_of(loss)
            sink.add(StepEnded(step, sink.now(), value))
            if sink.is_eager:
                sink.flush()
            self._between.begin()
        except Exception as error:
            self.fail(error)
        return result

    def close(self, ending: BaseException | None = None) -> None:
        """`ending` is the exception that ends the job, if one does."""
        cause = cause_of(ending) if ending and is_failure(ending) else ""
        try:
            with self._undo:
                if not (cause or self._has_fault):
                    self.sink.drain()
            self._write(encode([Closed(cause)]))
        except Exception as own:
            self.fail(own)
        finally:
            self._writer.close()
