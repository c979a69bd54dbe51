from contextlib import closing

from pipetui.events.codec import decode
from pipetui.events.records import ActionBegan
from pipetui.recording.sink import PacedSink
from tests.support import wait_until


def test_long_actions_are_written_at_once():
    now, writes = [100.0], []
    with closing(PacedSink(writes.append, lambda: now[0])) as sink:
        for number in range(100):
            now[0] += 0.06
            for _ in range(2):  # before the wait, and before the action
                sink.add(record := ActionBegan(f"0F{number}", sink.now()))
                sink.flush()
                assert decode(writes[-1]) == record


def test_a_burst_is_held_back_and_arrives_in_order_though_the_rank_hangs():
    writes, records = [], [ActionBegan(f"0F{number}", 100.0) for number in range(5000)]
    with closing(PacedSink(writes.append, lambda: 100.0)) as sink:
        for record in records:
            sink.add(record)
            sink.flush()
        wait_until(lambda: b"".join(writes).count(b"\n") == len(records))
    assert list(map(decode, b"".join(writes).splitlines())) == records
    assert len(writes) < len(records) / 10
