"""From a key's press to its timeline in a terminal, at P = 8 and M = 32."""

from statistics import median, quantiles

from tests.benchmarks.reporting import paired_ratio, report, show_ratio
from tests.benchmarks.terminal_clock import TimedTerminal

ROUNDS, TARGET_SECONDS = 30, 0.05
# Each key with words of the sentence that answers it, which is drawn after the lanes.
STEPPING = {"Stepping": [("right", "Rank 0"), ("right", "Rank 0")]}
EDITING = {
    "Picking a block": [("left", "(1F5)"), ("right", "(1F6)")],
    "Moving a block": [("shift+right", "moved after"), ("shift+left", "moved before")],
    "Undo and redo": [("u", "Undone"), ("U", "moved before")],
}


def open_at(processes, microbatches):
    return TimedTerminal(f"--processes={processes}", f"--microbatches={microbatches}")


def measure(large, small, cases):
    """The two apps take each key in turn."""
    for name, presses in cases.items():
        pairs = [[app.seconds_from(*press) for app in (large, small)] for press in presses * ROUNDS]
        ours, theirs = zip(*pairs, strict=True)
        slow = quantiles(ours, n=20)[-1]
        times = f"{median(ours) * 1e3:.0f} ms, 19 in 20 within {slow * 1e3:.0f} ms"
        result = f"{times}; {show_ratio(paired_ratio(ours, theirs))} the time at M = 8"
        report(name, result, "50 ms", slow < TARGET_SECONDS)


def main():
    with open_at(8, 32) as large, open_at(8, 8) as small:
        for app in (large, small):
            app.wait_for("rank 1")
            app.drain(6)  # torch is importing
        measure(large, small, STEPPING)
        for app in (large, small):
            app.press("e", "down", *["right"] * 6)
            app.wait_for("(1F6)")
        measure(large, small, EDITING)
