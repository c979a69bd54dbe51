"""Which of a job's pipelines `pipetui record` is recording. It imports torch only once one runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipetui.events.records import Header
from pipetui.recording.faults import warn, warn_unrecorded

if TYPE_CHECKING:
    import torch

    from pipetui.recording.recorder import Recorder

_OTHER_PIPELINE = (
    "pipetui records one pipeline at a time, and leaves out a step whose schedule or number of "
    "microbatches differs from the step before."
)


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


class WholeJob:
    """The recording of a whole process, which follows the pipeline that trains.

    A file has one header. So another pipeline takes over only if it trains twice in a row, as when
    the batch size ramps up, or if the first has only evaluated.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.is_recording = True
        # Whether the user has a recording, or has been told why not.
        self.is_accounted_for = False
        self._recorder: Recorder | None = None
        self._last_trained: Header | None = None
        self._warnings: set[str] = set()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A block of pipetui's own work. An error in it ends the recording, and not the job."""
        try:
            yield
        except Exception as error:
            if self.is_recording:
                warn_unrecorded(self.folder, error)
            self.is_accounted_for = True
            self.close()

    def recorder_for(
        self, header: Header, device: "torch.device", *, trains: bool
    ) -> "Recorder | None":
        """The recorder for the step that is about to run, or None if that step is left out."""
        recorder, last_trained = self._recorder, self._last_trained
        if trains:
            self._last_trained = header
        if recorder and recorder.has_failed:
            self.close()
            return None
        if recorder and recorder.header == header:
            return recorder
        if recorder and not (trains and last_trained in (None, header)):
            recorder.skip_step()
            self.leave_out(_OTHER_PIPELINE)
            return None
        from pipetui.recording.recorder import Recorder

        self._close_recorder()
        self._recorder, self.is_accounted_for = Recorder(self.folder, header, device), True
        return self._recorder

    def leave_out(self, reason: str) -> None:
        """Says why steps go unrecorded, once for the whole job."""
        self.is_accounted_for = True
        if is_first_rank() and reason not in self._warnings:
            self._warnings.add(reason)
            warn(reason)

    def close(self, ending: BaseException | None = None) -> None:
        self.is_recording = False
        self._close_recorder(ending)

    def _close_recorder(self, ending: BaseException | None = None) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close(ending)

    def leave_to_parent(self) -> None:
        """For a forked process, such as a data loader's worker, which must not end the file."""
        self._recorder, self.is_recording, self.is_accounted_for = None, False, True
