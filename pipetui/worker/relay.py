"""Carrying every rank's records to rank 0's disk through torchrun's own store.

Threads carry them, so records keep coming while a rank is stuck. No port or shared disk is needed.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

import torch.distributed as dist

from pipetui.recording.faults import warn
from pipetui.recording.folder import RankWriter

_PERIOD_SECONDS = 0.1
# The store refuses a value of 8 MiB or more.
_MAX_PARCEL_BYTES = 1 << 20
_MORE, _LAST_PARCEL = b"+", b"."


def _key(rank: int, number: int) -> str:
    return f"records/{rank}/{number}"


class _Relay(ABC):
    """Takes a turn on a timer in a thread of its own, until it is finished."""

    def __init__(self, store: dist.Store) -> None:
        # A connection of its own, since torch may be blocked on the first.
        self._store = store.clone()  # type: ignore[attr-defined]
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="pipetui-relay", daemon=True)
        self._thread.start()

    def finish(self, patience: float) -> None:
        """Wait, up to `patience` seconds, for the records to be on rank 0's disk."""
        self._finishing.set()
        self._thread.join(patience)

    def _run(self) -> None:
        try:
            while not self._finishing.wait(_PERIOD_SECONDS):
                self._turn()
            self._last_turn()
        except RuntimeError:
            if not self._finishing.is_set():
                warn(
                    "pipetui lost its connection to torchrun's store. Training goes on unrecorded."
                )

    @abstractmethod
    def _turn(self) -> None: ...

    @abstractmethod
    def _last_turn(self) -> None: ...


class Sender(_Relay):
    """Puts a rank's records in the store, in numbered parcels."""

    def __init__(self, store: dist.Store, rank: int) -> None:
        self._rank = rank
        self._sent = 0
        self._pending: deque[bytes] = deque()
        super().__init__(store)

    def write(self, lines: bytes) -> None:
        if self._thread.is_alive():
            self._pending.append(lines)

    def _turn(self) -> None:
        data = b"".join(self._pending.popleft() for _ in range(len(self._pending)))
        for start in range(0, len(data), _MAX_PARCEL_BYTES):
            self._send(_MORE + data[start : start + _MAX_PARCEL_BYTES])

    def _send(self, parcel: bytes) -> None:
        self._store.set(_key(self._rank, self._sent), parcel)
        self._sent += 1

    def _last_turn(self) -> None:
        self._turn()
        self._send(_LAST_PARCEL)
        # Leaving sooner after a failure would have torchrun end rank 0 before it hears why.
        while self._store.check([_key(self._rank, self._sent - 1)]):
            time.sleep(_PERIOD_SECONDS / 2)


class Collector(_Relay):
    """On rank 0: writes each rank's parcels to its file, and its own records directly."""

    def __init__(self, store: dist.Store, writers: Sequence[RankWriter]) -> None:
        self._writers = writers
        self._awaited = dict.fromkeys(range(1, len(writers)), 0)
        super().__init__(store)

    def write(self, lines: bytes) -> None:
        self._writers[0].write(lines)

    def _turn(self) -> None:
        for rank in list(self._awaited):
            while rank in self._awaited and self._store.check([_key(rank, self._awaited[rank])]):
                key = _key(rank, self._awaited[rank])
                if (parcel := self._store.get(key)) == _LAST_PARCEL:
                    del self._awaited[rank]
                else:
                    self._writers[rank].write(parcel.removeprefix(_MORE))
                    self._awaited[rank] += 1
                self._store.delete_key(key)

    def _last_turn(self) -> None:
        self._turn()
        while self._awaited:
            time.sleep(_PERIOD_SECONDS / 2)
            self._turn()
