"""Real ranks on gloo."""

import os
import random
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from pipetui.base.errors import InputError
from pipetui.jobs.job import RANK_BYTES, make_job, make_plain_job
from pipetui.jobs.prediction import predict_with
from pipetui.runs.run import KEPT_STEPS, Run
from pipetui.runs.task import Status
from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.schedules.schedule import Schedule
from pipetui.settings.model import Settings
from pipetui.simulator.measured_costs import break_down
from pipetui.sources.machine import MachineSource
from pipetui.system.machine import usable_cores
from tests.schedules.orders import random_schedule
from tests.support import is_running, rank_pids, ranks_for, tiny


def finish(launcher, job, **options):
    state = Run(job, **options).execute(launcher)
    assert state.status == Status.FINISHED, state.failure + state.log
    return state


@pytest.mark.parametrize(
    ("name", "processes"),
    [
        (name, ranks)
        for name in SCHEDULE_TYPES
        for ranks in (1, 2)
        if ranks_for(name, ranks) == ranks
    ]
    + [(name, 4) for name in ("gpipe", "1f1b", "interleaved", "dualpipe")],
)
def test_gradients_match_one_process_and_the_order_is_the_generators(launcher, name, processes):
    job = make_job(tiny(schedule=name, processes=processes))
    state = finish(launcher, job, verify=True)
    assert max(state.verification) < 1e-5
    assert state.report()["order"] == job.schedule.strings()
    assert [lane.held_bytes[-1] for lane in state.timelines[-1].lanes] == [0] * processes


@pytest.mark.parametrize("recompute", ["none", "full"])
@pytest.mark.parametrize("runtime", ["stock", "tuned"])
def test_every_schedule_verifies_and_holds_the_predicted_bytes(launcher, runtime, recompute):
    with launcher.launch(2) as ranks:
        for name in SCHEDULE_TYPES:
            job = make_job(
                tiny(schedule=name, microbatches=4, runtime=runtime, recompute=recompute)
            )
            loaded = ranks.load(job)
            assert ranks.verify(loaded).passed, name
            figures, timeline = ranks.step(loaded)
            assert timeline.schedule().order == job.schedule.order
            assert [lane.held_bytes[-1] for lane in timeline.lanes] == [0, 0], name
            predicted = predict_with(MachineSource(job.settings), job.schedule).report()
            assert predicted["peak_activation_bytes"] == pytest.approx(
                figures.peak_bytes, rel=0.02
            ), name


def test_a_group_size_runs_a_shape_that_torchs_class_refuses(launcher):
    job = make_job(tiny(schedule="interleaved", microbatches=5, group_size=3))
    state = finish(launcher, job, verify=True)
    assert max(state.verification) < 1e-5
    assert state.report()["order"][0][:4] == ["0F0", "0F1", "0F2", "2F0"]


def test_a_two_way_file_trains_as_one_process_does_step_after_step(launcher):
    """The loss would drift if a stage's copies did. One microbatch goes up, and it is not last."""
    order = "0F2 0F0 1F1 1B1 0I2 0B0 0W2", "0F1 1F2 1F0 1B2 1B0 0B1"
    schedule, settings = Schedule.from_strings("mine", map(str.split, order)), tiny(steps=4)
    job = make_job(settings, schedule)
    ours, plain = finish(launcher, job, verify=True), finish(launcher, make_plain_job(job.settings))
    losses = [[figures.loss for figures in state.figures] for state in (ours, plain)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)


@pytest.mark.skipif(usable_cores() < 2, reason="two ranks need two cores")
def test_tuned_ranks_with_every_core_keep_to_one_each_only_during_a_step(launcher):
    job = make_job(tiny(runtime="tuned", emulate=20, microbatches=2))
    cores = sorted(os.sched_getaffinity(0))[:2]
    with launcher.launch(2, is_crowded=True) as ranks, ThreadPoolExecutor() as pool:
        pids, loaded, seen = rank_pids(launcher), ranks.load(job), []
        while [{core} for core in cores] not in seen:
            step = pool.submit(ranks.step, loaded)
            while not wait([step], 0.01).done:
                seen.append([os.sched_getaffinity(pid) for pid in pids])
            step.result()
        assert [os.sched_getaffinity(pid) for pid in pids] == [set(cores)] * 2


def test_a_rank_keeps_the_pages_that_it_frees(launcher):
    def faults():
        stats = (Path(f"/proc/{pid}/stat").read_text() for pid in rank_pids(launcher))
        return sum(int(stat.rpartition(")")[2].split()[7]) for stat in stats)

    with launcher.launch(2) as ranks:
        loaded, counts = ranks.load(make_job(Settings(schedule="gpipe", microbatches=4))), []
        for _ in range(8):
            before, held = faults(), sum(ranks.step(loaded).figures.peak_bytes)
            counts.append(faults() - before)
    assert min(counts) < held / 4096 / 20


@pytest.mark.parametrize("processes", [2, 3])
def test_random_valid_orders_match_one_process(launcher, processes):
    rng = random.Random(processes)
    with launcher.launch(processes) as ranks:
        for runtime in ["stock"] * 8 + ["tuned"] * 4:
            schedule = random_schedule(rng, processes, processes + rng.randrange(4), 3)
            loaded = ranks.load(make_job(tiny(runtime=runtime), schedule))
            assert ranks.verify(loaded).passed, schedule.strings()
            assert ranks.step(loaded).timeline.schedule().order == schedule.order


def test_verify_catches_the_order_that_torch_trains_wrongly(launcher):
    rows = [["0F0", "0F1", "0B0", "0B1"], ["1F1", "1F0", "1B0", "1B1"]]
    job = make_job(tiny(), Schedule.from_strings("wrong", rows))
    state = Run(job, verify=True).execute(launcher)
    assert state.status == Status.FAILED
    assert state.verification.gradient_error > 1e-4


def test_the_loss_falls_and_does_not_depend_on_the_cut(launcher):
    settings = tiny(steps=25, warmup=0, learning_rate=0.01, microbatches=4)
    jobs = [
        make_plain_job(settings),
        make_job(replace(settings, split=(1, 9))),
        make_job(replace(settings, schedule="zbv", split=(2, 3, 4, 1))),
        make_job(replace(settings, schedule="zbv", runtime="tuned", recompute="full")),
    ]
    plain, *pipelined = (finish(launcher, job).report()["losses"] for job in jobs)
    assert plain[-1] < plain[0] / 2
    for losses in pipelined:
        assert losses == pytest.approx(plain, abs=2e-3)


def test_gpipes_memory_grows_with_m_and_1f1bs_does_not(launcher):
    peaks = {}
    with launcher.launch(2) as ranks:
        for name in ("gpipe", "1f1b"):
            jobs = [make_job(tiny(schedule=name, microbatches=m)) for m in (4, 16)]
            peaks[name] = [ranks.step(ranks.load(job)).figures.peak_bytes[0] for job in jobs]
    assert peaks["gpipe"][1] == pytest.approx(4 * peaks["gpipe"][0], rel=0.05)
    assert peaks["1f1b"][1] == pytest.approx(peaks["1f1b"][0], rel=0.05)
    assert peaks["1f1b"][0] == pytest.approx(peaks["gpipe"][0] / 2, rel=0.05)


def test_the_memory_estimate_covers_what_is_measured(launcher):
    job = make_job(tiny(schedule="gpipe", microbatches=16, sequence_length=64))
    summary = finish(launcher, job).summary
    measured = sum(summary.peak_bytes) + sum(summary.buffer_bytes)
    assert measured < job.memory_estimate - 2 * RANK_BYTES < 1.5 * measured


def test_warm_up_is_marked_and_left_out(launcher):
    state = finish(launcher, make_job(tiny(steps=3, warmup=2)))
    assert [step.warmup for step in state.figures] == [True, True, False, False, False]
    report = state.report()
    assert (report["steps"], len(report["losses"])) == (3, 3)
    assert report["tokens_per_second"] == sorted(s.tokens_per_second for s in state.figures[2:])[1]


def test_a_step_has_waits_the_optimizer_and_a_breakdown_that_adds_up(launcher):
    timeline = finish(launcher, make_job(tiny())).timelines[-1]
    for lane in timeline.lanes:
        assert {interval.kind for interval in lane.intervals} == {"wait", "optimizer"}
    parts = break_down(timeline)
    total = parts.compute + parts.bubble + parts.imbalance + parts.rest
    assert total == pytest.approx(timeline.makespan)


def test_a_long_run_keeps_a_bounded_number_of_timelines(launcher):
    state = finish(launcher, make_job(tiny(layers=1, microbatches=2, steps=KEPT_STEPS + 10)))
    assert (len(state.timelines), state.summary.steps) == (KEPT_STEPS, KEPT_STEPS + 10)


def test_emulated_stages_sleep_their_costs_and_say_so(launcher):
    settings = tiny(schedule="zb-h1", emulate=5.0, forward=(1.0, 3.0), backward_input=2.0)
    with pytest.raises(InputError, match="no model to verify"):
        Run(make_job(settings), verify=True)
    state = finish(launcher, make_job(settings))
    timeline, report = state.timelines[-1], state.report()
    assert (timeline.source, report["source"]) == ("emulated", "emulated")
    assert (report["losses"], report["peak_activation_bytes"]) == ([], None)
    least = {"F": (0.005, 0.015), "I": (0.01, 0.01), "W": (0.005, 0.005)}
    assert all(s.duration >= least[s.kind][s.stage] for x in timeline.lanes for s in x.spans)


def test_ranks_listen_on_loopback_only_and_end_with_their_block(launcher):
    with launcher.launch(2) as ranks:
        ranks.step(ranks.load(make_job(tiny())))
        pids = rank_pids(launcher)
        sockets = [
            c for pid in (launcher.pid, *pids) for c in psutil.Process(pid).net_connections()
        ]
    assert sockets
    assert {connection.laddr.ip for connection in sockets} <= {"127.0.0.1", "::1"}
    assert not any(map(is_running, pids))
