"""The sockets and pipes to a group of ranks, and noticing when one of them goes wrong."""

import os
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn, Protocol

from pipetui.base.errors import RunFailedError
from pipetui.base.text import seconds
from pipetui.events.commands import Done, Failed, Fork, Kill, RankChanged
from pipetui.runs.failures import death, place
from pipetui.runs.launcher.process import LauncherProcess
from pipetui.traces.assembly import Position

_POLL_SECONDS = 0.045
# New ranks are read more often, so that their first actions show at once.
_NEW_SECONDS, _NEW_POLL_SECONDS = 0.15, 0.005
# A rank that a debugger or a signal holds for longer than this counts as stalled.
SUSPENDED_SECONDS = 5.0
_KILL_SECONDS = 0.8
_AFTERMATH_SECONDS = 0.3


class Listener(Protocol):
    """Takes the ranks' records, and can say from them where a rank is."""

    def on_events(self, rank: int, lines: list[bytes]) -> None: ...

    def position(self, rank: int) -> Position | None: ...


@dataclass
class _Link:
    commands: Connection
    events: int
    partial_line: bytes = b""
    answers: deque[Any] = field(default_factory=deque)
    failure: str | None = None
    is_gone: bool = False
    exit_status: int | None = None
    suspended_at: float | None = None


class RankLinks:
    """The supervisor's ends of the ranks' sockets and pipes.

    Events are read on a timer, not as they come: waking for each would cost the ranks a core.
    """

    def __init__(self, launcher: LauncherProcess, check_stop: Callable[[], None]) -> None:
        self._launcher = launcher
        self._check_stop = check_stop
        self._links: list[_Link] = []
        self._store = launcher.scratch.path / uuid.uuid4().hex
        self._launcher_is_gone = False
        self._made = self._last_heard = self.polled_at = time.monotonic()

    def fork(self, processes: int, device: str, is_crowded: bool) -> None:
        self._launcher.clear_log()
        theirs: list[int] = []
        try:
            for _ in range(processes):
                near, far = socket.socketpair()
                events, events_far = os.pipe()
                os.set_blocking(events, False)
                self._links.append(_Link(Connection(near.detach()), events))
                theirs += [far.detach(), events_far]
            self._launcher.control.send(Fork(processes, str(self._store), device, is_crowded))
            self._launcher.send_fds(theirs)
        except OSError as error:
            self._launcher_is_gone = True
            raise RunFailedError(f"The ranks could not be started: {error.strerror}.") from error
        finally:
            for fd in theirs:
                os.close(fd)

    def send(self, command: object, processes: int) -> None:
        for link in self._links[:processes]:
            with suppress(OSError):  # the next wait finds out why, and says so
                link.commands.send(command)

    def answers(self, processes: int, listener: Listener, timeout: float) -> list[Any]:
        """The next answer from each of the first ranks, with every event sent before it."""
        links = self._links[:processes]
        self._last_heard = time.monotonic()
        while True:
            self._check_stop()
            is_answered = all(link.answers for link in links)
            is_new = self.polled_at - self._made < _NEW_SECONDS
            pause = _NEW_POLL_SECONDS if is_new else _POLL_SECONDS
            self._poll(0 if is_answered else pause, listener)
            if all(link.answers for link in links):
                return [link.answers.popleft() for link in links]
            if self._launcher_is_gone or any(link.failure or link.is_gone for link in self._links):
                self._report_failure(listener)
            self._check_stall(links, listener, timeout)

    def close(self) -> None:
        """End the ranks, and the launcher too if it does not confirm their end in time."""
        if self._launcher_is_gone or not self._ask_launcher_to_kill():
            self._launcher.end()
        for link in self._links:
            link.commands.close()
            os.close(link.events)
        self._store.unlink(missing_ok=True)

    def _ask_launcher_to_kill(self) -> bool:
        control = self._launcher.control
        with suppress(OSError, EOFError):
            control.send(Kill())
            while control.poll(_KILL_SECONDS):
                if isinstance(control.recv(), Done):
                    return True
        return False

    def _poll(self, timeout: float, listener: Listener) -> None:
        control = self._launcher.control
        open_links = [link for link in self._links if not link.is_gone]
        watched = [link.commands for link in open_links]
        ready = wait(watched if self._launcher_is_gone else [*watched, control], timeout)
        if control in ready:
            self._read_launcher()
        for link in open_links:
            if link.commands in ready:
                self._read_answer(link)
        for rank, link in enumerate(self._links):
            self._read_events(rank, link, listener)
        self.polled_at = time.monotonic()

    def _read_launcher(self) -> None:
        try:
            message = self._launcher.control.recv()
        except (EOFError, OSError):
            self._launcher_is_gone = True
            return
        if isinstance(message, RankChanged):
            link, status = self._links[message.rank], message.status
            link.suspended_at = time.monotonic() if os.WIFSTOPPED(status) else None
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                link.exit_status = status

    def _read_answer(self, link: _Link) -> None:
        try:
            answer = link.commands.recv()
        except (EOFError, OSError):
            link.is_gone = True
            return
        self._last_heard = time.monotonic()
        if isinstance(answer, Failed):
            link.failure = answer.cause
        else:
            link.answers.append(answer.result)

    def _read_events(self, rank: int, link: _Link, listener: Listener) -> None:
        try:
            data = os.read(link.events, 1 << 20)
        except BlockingIOError:
            return
        if data:
            self._last_heard = time.monotonic()
            *lines, link.partial_line = (link.partial_line + data).split(b"\n")
            listener.on_events(rank, lines)

    def _fail(self, message: str) -> NoReturn:
        raise RunFailedError(message, self._launcher.read_log())

    def _report_failure(self, listener: Listener) -> NoReturn:
        # A death makes the other ranks fail too, so wait to hear which came first.
        deadline = time.monotonic() + _AFTERMATH_SECONDS
        while time.monotonic() < deadline:
            self._poll(_POLL_SECONDS, listener)
        if self._launcher_is_gone:
            self._fail("The launcher process died, and its ranks with it.")
        for rank, link in enumerate(self._links):
            if link.is_gone:
                self._fail(
                    f"Rank {rank} {death(link.exit_status)} {place(listener.position(rank))}."
                )
        rank, cause = next((r, link.failure) for r, link in enumerate(self._links) if link.failure)
        self._fail(f"Rank {rank} failed {place(listener.position(rank))}: {cause.rstrip('.')}.")

    def _check_stall(self, links: list[_Link], listener: Listener, timeout: float) -> None:
        now = time.monotonic()
        for rank, link in enumerate(links):
            patience = min(timeout, SUSPENDED_SECONDS)
            if link.suspended_at is not None and now - link.suspended_at > patience:
                self._fail(
                    f"Rank {rank} stalled {place(listener.position(rank))}: a signal stopped it, "
                    f"and it did not go on within {seconds(patience)}."
                )
        if now - self._last_heard > timeout:
            silent = {r: listener.position(r) for r, link in enumerate(links) if not link.answers}
            # The rank that is computing holds up the ranks that wait.
            rank = max(silent, key=lambda r: bool((doing := silent[r]) and doing.inside))
            self._fail(
                f"Rank {rank} stalled {place(silent[rank])}: no rank has made progress for "
                f"{seconds(timeout)}. If the model is just slow, raise timeout."
            )
