"""Textual's driver, made to outlast what happens to terminals: closing, stopping, stray bytes."""

import os
import select
import signal
import sys
import threading
from contextlib import suppress

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

# A stalled connection blocks the app's output, and with it an orderly exit.
_LONGEST_EXIT_SECONDS = 10.0


class TerminalDriver(LinuxDriver):
    def __init__(
        self, app: App[object], *, debug: bool, mouse: bool, size: tuple[int, int] | None
    ) -> None:
        super().__init__(app, debug=debug, mouse=mouse, size=size)
        # Textual's writer dies of a failed write, and the app then waits for it for ever.
        self._file = sys.stdout  # type: ignore[assignment]
        self._is_leaving = False
        self._deadline: threading.Timer | None = None
        # Textual's own handlers break into whatever is running, and start a second writer.
        self._loop.add_signal_handler(signal.SIGTSTP, self._suspend)
        self._loop.add_signal_handler(signal.SIGCONT, self._resume)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, self._on_signal)
        threading.Thread(target=self._await_hang_up, daemon=True).start()

    def write(self, data: str) -> None:
        if self._is_drawing:
            super().write(data)

    def close(self) -> None:
        if self._is_drawing:
            super().close()

    def cancel_exit_deadline(self) -> None:
        """Call this once the app has ended. From then on, a signal exits at once."""
        self._is_leaving = True
        if self._deadline:
            self._deadline.cancel()
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, lambda number, _frame: sys.exit(128 + number))

    def run_input_thread(self) -> None:
        # A byte that is not UTF-8, as a Latin-1 terminal sends, costs only the keys beside it.
        while not self.exit_event.is_set():
            try:
                with suppress(UnicodeDecodeError):
                    super().run_input_thread()
            except OSError:
                self._leave(signal.SIGHUP)
                return

    @property
    def _is_drawing(self) -> bool:
        return self._writer_thread is not None and self._writer_thread.is_alive()

    def _suspend(self) -> None:
        self.suspend_application_mode()
        os.kill(os.getpid(), signal.SIGSTOP)

    def _resume(self) -> None:
        """Set the terminal up and draw afresh, as the shell may have had it meanwhile."""
        if self._is_leaving or not self._app.is_running or not os.isatty(self.fileno):
            return
        if not self._is_in_foreground():
            os.kill(os.getpid(), signal.SIGSTOP)
            return
        self.suspend_application_mode()
        self.resume_application_mode()
        self._app.refresh(layout=True)

    def _is_in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self.fileno) == os.getpgrp()
        except OSError:  # the terminal is not this session's, so no shell competes for it
            return True

    def _await_hang_up(self) -> None:
        """Leave when the terminal closes: the shell need not pass SIGHUP on."""
        watch = select.poll()
        watch.register(self.fileno, 0)
        if any(event & select.POLLHUP for _, event in watch.poll()):
            self._leave(signal.SIGHUP)

    def _on_signal(self, number: int, _frame: object) -> None:
        if not self._is_in_foreground():
            # As after kill %1. The terminal's modes are the shell's, and using it would stop us.
            self.attrs_before = None
            for stop in (signal.SIGTTOU, signal.SIGTTIN):
                signal.signal(stop, signal.SIG_IGN)
        self._leave(number)

    def _leave(self, number: int) -> None:
        """End the app as this signal would. Safe in any thread or signal handler."""
        if self._is_leaving:
            return
        self._is_leaving = True
        self._deadline = threading.Timer(_LONGEST_EXIT_SECONDS, os._exit, [128 + number])
        self._deadline.daemon = True
        self._deadline.start()
        with suppress(RuntimeError):  # the app has already closed its loop
            self._loop.call_soon_threadsafe(self._app.exit, None, 128 + number)
