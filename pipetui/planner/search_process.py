"""A search in a process of its own, so that it never holds up the interface and stops at once."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pipetui.base.errors import InputError, RunFailedError
from pipetui.base.files import reason
from pipetui.planner.alternatives import Searching
from pipetui.planner.parallelism.request import Request
from pipetui.planner.parallelism.search import start_search
from pipetui.planner.plan import Plan
from pipetui.planner.search import Phase
from pipetui.system.children import command_for

_REPORT_SECONDS = 0.3


class Update(NamedTuple):
    """A search's news. `plan` is None if there is none yet, or if the plan is unchanged."""

    phase: Phase
    plan: Plan | None


class SearchProcess:
    """The parent's side. One thread reads `updates`, and any other may `stop` it."""

    def __init__(self, request: Request) -> None:
        self._request, self._is_stopped = request, False
        try:
            self._process = subprocess.Popen(
                command_for(__name__, "serve"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise RunFailedError(f"The search could not start: {reason(error)}.") from error
        self.pid = self._process.pid

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()

    def updates(self) -> Iterator[Update]:
        """Until the search is done or stopped. Raises InputError or RunFailedError."""
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump(self._request, process.stdin)
            process.stdin.flush()
            while not isinstance(update := pickle.load(process.stdout), Exception):
                yield update
                if update.phase is Phase.DONE:
                    return
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._is_stopped:
                return
            raise RunFailedError("The search's process ended before it was done.") from None
        finally:
            process.kill()
            process.wait()
            process.stdout.close()
            with suppress(OSError):
                process.stdin.close()
        raise update


def serve() -> None:
    """The child's side. It ends when its input does, so it cannot outlive its parent."""
    request = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    os.nice(5)
    gc.set_threshold(200_000)
    # A library that prints must not write into the results.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        for update in _updates(start_search(request)):
            pickle.dump(update, results)
            results.flush()
    except InputError as error:
        pickle.dump(error, results)
    except Exception as error:
        pickle.dump(RunFailedError(f"The search failed: {type(error).__name__}: {error}."), results)
    results.flush()


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(0)


def _updates(search: Searching) -> Iterator[Update]:
    """Reporting takes a fifth of the time at most, however large the plan."""
    next_report, reported = time.monotonic() + _REPORT_SECONDS, None
    for _ in search.steps():
        if (began := time.monotonic()) >= next_report:
            state = search.makespan, search.lower_bound, search.phase
            yield Update(search.phase, None if state == reported else search.plan())
            now, reported = time.monotonic(), state
            next_report = now + max(_REPORT_SECONDS, 4 * (now - began))
    yield Update(search.phase, search.plan())
