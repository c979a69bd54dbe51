"""What the tuned runtime gains, and what is then left of the bubble."""

from statistics import median

from pipetui.jobs.job import make_job
from pipetui.jobs.prediction import expectation
from pipetui.runs.launcher.launcher import Launcher
from pipetui.runs.pairing import compare
from pipetui.runs.state import summarise
from pipetui.settings.model import Settings
from pipetui.simulator.measured_costs import break_down
from tests.benchmarks.reporting import bootstrapped, race, report

STOCK_1F1B = "1f1b", "stock"


def points(shares):
    middle, low, high = (100 * share for share in bootstrapped(median, shares))
    return f"{middle:.1f} [{low:.1f}, {high:.1f}] points"


def measure(launcher, heads, pairs, *keys):
    jobs = {
        (name, runtime): make_job(Settings(schedule=name, runtime=runtime, heads=heads, warmup=1))
        for name, runtime in (STOCK_1F1B, *keys)
    }
    rounds = race(launcher, jobs, pairs)
    for key, job in jobs.items():
        bubble = summarise([each.figures[key] for each in rounds]).bubble
        ideal = expectation(job).ideal_bubble
        excess = [each.figures[key].bubble - ideal for each in rounds]
        words = f"bubble {bubble:.3f} (ideal {ideal:.3f}), {points(excess)} above"
        if key != STOCK_1F1B:
            words = f"{compare(rounds, key, STOCK_1F1B)} over stock 1F1B, {words}"
        target = ("5 points", bubble - ideal <= 0.05) if key[1] == "tuned" else ()
        report(f"{heads} heads, {key[1]} {key[0]}", words, *target)
    return rounds


def account(launcher, name):
    """What a tuned run's bubble has beyond its order's, as the app's breakdown gives it."""
    with launcher.launch(2) as ranks:
        loaded = ranks.load(make_job(Settings(schedule=name, runtime="tuned")))
        steps = [step.timeline for step in ranks.train(loaded, 62)][2:]
    parts = [(break_down(step), step.makespan) for step in steps]
    uneven = points([each.imbalance / makespan for each, makespan in parts])
    rest = points([each.rest / makespan for each, makespan in parts])
    report(f"Tuned {name}", f"{uneven} from uneven stages, {rest} from hand-offs and contention")


def main():
    gpipe, zbv = ("gpipe", "tuned"), ("zbv", "tuned")
    others = [(name, "tuned") for name in ("interleaved", "zb-h1", "zbv", "dualpipev")]
    with Launcher() as launcher:
        stock = [(name, "stock") for name in ("gpipe", "interleaved", "zb-h1", "zbv")]
        rounds = measure(launcher, 4, 120, *stock, ("1f1b", "tuned"), gpipe, *others)
        found = compare(rounds, gpipe, STOCK_1F1B)
        report("Tuned GPipe over 1F1B", found, "0.97× to 1.03×", abs(found.ratio - 1) <= 0.03)
        found = compare(rounds, zbv, ("zbv", "stock"))
        report("Tuned ZBV over stock ZBV", found, "1.07×", found.ratio >= 1.07)
        rounds = measure(launcher, 8, 75, *others)
        best = max((compare(rounds, key, STOCK_1F1B) for key in others), key=lambda s: s.ratio)
        report("At 8 heads, the best tuned over stock 1F1B", best, "1.10×", best.ratio >= 1.10)
        for name in ("1f1b", "gpipe", "interleaved", "zb-h1", "zbv", "dualpipev"):
            account(launcher, name)
