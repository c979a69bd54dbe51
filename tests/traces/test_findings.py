"""Each job has one known fault. An even 1F1B step at P = 2, M = 4 takes 15 forwards, or 0.3 s."""

import random

import pytest

from pipetui.schedules.registry import SCHEDULE_TYPES
from pipetui.simulator.measured_costs import break_down
from pipetui.timeline import narration
from pipetui.timeline.model import REPLICAS
from pipetui.traces.follow import Follower, report
from pipetui.traces.load import load_paths
from tests import jobs, recordings


def opened(folder, wanted=None, **job):
    loaded = load_paths([jobs.write(folder, **job)], wanted)
    assert sum(loaded.analysis.shares.values()) == pytest.approx(1)
    return loaded


def alarms(loaded):
    return [(f.cause, f.ranks) for f in loaded.analysis.findings if f.cause != "bubble"]


def slow(rank, factor, steps=None):
    return lambda step, own, _: factor if own == rank and (not steps or step in steps) else 1


@pytest.mark.parametrize("name", SCHEDULE_TYPES)
def test_a_healthy_job_has_nothing_but_its_bubble(tmp_path, name):
    def optimizer(_step, _rank):
        return {"optimizer": 0.01, "loader": 0.001}

    def first_is_slow(step, _rank, _stage):
        return 20 if step == 1 else 1

    job = {"between": optimizer, "slowness": first_is_slow, "jitter": 0.15, "steps": 12}
    loaded = opened(tmp_path, name=name, microbatches=8, replicas=2, **job)
    assert alarms(loaded) == [] and loaded.first_to_show == 0
    assert loaded.analysis.shares["other"] < 0.06


def test_the_bubbles_share_is_the_textbooks(tmp_path):
    (finding,) = opened(tmp_path, processes=4, jitter=0, latency=0).analysis.findings
    assert (finding.cause, finding.share) == ("bubble", pytest.approx(3 / 7, abs=0.001))


@pytest.mark.parametrize("rank", [0, 1])
def test_a_slow_loader_is_put_on_its_own_rank(tmp_path, rank):
    loaded = opened(tmp_path, between=lambda _, own: {"loader": 0.5 * (own == rank)})
    # The last rank has nothing to do for the first forward and the last backward.
    lost = 0.5 - 0.06 * rank
    first = loaded.analysis.findings[0]
    assert alarms(loaded) == [("between steps", (rank,))] and "data loader" in first.statement
    assert loaded.analysis.iterations.seconds == pytest.approx(0.3 + lost, rel=0.02)
    assert first.share == pytest.approx(lost / (0.3 + lost), abs=0.02)


def test_time_between_steps_that_the_bubble_hides_is_no_finding(tmp_path):
    loaded = opened(tmp_path, between=lambda _, rank: {"logging": 0.055 * rank})
    assert alarms(loaded) == []
    assert loaded.analysis.between[1].gap == pytest.approx(0.055, abs=0.001)


def test_a_rank_that_may_only_be_waiting_at_a_barrier_is_not_singled_out(tmp_path):
    def barrier(known):
        return lambda _, rank: {known if rank else "waiting": 0.5}

    unknown = opened(tmp_path / "unknown", between=barrier("logging"))
    assert alarms(unknown) == [("between steps", (0, 1))]
    assert "loader" not in unknown.analysis.findings[0].statement
    assert alarms(opened(tmp_path / "known", between=barrier("loader")))[0][1] == (1,)


def test_one_replicas_slow_loader_is_found_and_that_replica_is_shown(tmp_path):
    loaded = opened(tmp_path, replicas=3, between=lambda _, rank: {"loader": 0.4 * (rank == 2)})
    assert alarms(loaded) == [("between steps", (2,))] and loaded.first_to_show == 2


@pytest.mark.parametrize("name", ["1f1b", "interleaved"])
@pytest.mark.parametrize(("factor", "words"), [(3, "3×"), (1.3, "1.3")])
def test_a_slow_rank_is_named_and_its_twin_is_not(tmp_path, name, factor, words):
    loaded = opened(tmp_path, name=name, replicas=2, slowness=slow(3, factor))
    first = next(each for each in loaded.analysis.findings if each.cause == "slow rank")
    assert alarms(loaded) == [("slow rank", (3,))] and loaded.first_to_show == 1
    assert first.statement.startswith(f"Job rank 3 takes {words}")
    healthy = opened(tmp_path / "healthy", name=name, replicas=2).analysis.iterations.seconds
    assert first.share == pytest.approx(1 - healthy / loaded.analysis.iterations.seconds, abs=0.02)


@pytest.mark.parametrize(
    "job", [{}, {"wrappers": {"0": ["ddp"]}, "skew": lambda rank: 100 * rank}], ids=["ends", "ddp"]
)
def test_waiting_for_a_twin_is_not_compute(tmp_path, job):
    step = opened(tmp_path, replicas=2, slowness=slow(3, 3), **job).steps[-1]
    lane = step.lanes[1]
    (wait,) = (each for each in lane.intervals if each.kind == REPLICAS)
    assert lane.busy == pytest.approx(0.24, rel=0.05)
    assert wait.end - wait.start == pytest.approx(0.48, rel=0.05)
    assert "another replica" in narration.describe(step, 1, wait.start + 0.1)
    assert "another replica" in narration.describe(step, 0, wait.start + 0.1)
    parts = break_down(step)
    assert parts.replicas == pytest.approx(0.48, rel=0.1) and parts.rest < 0.02
    recordings.look_at(step)


def test_a_heavy_stage_on_every_replica_is_imbalance(tmp_path):
    loaded = opened(tmp_path, replicas=2, slowness=lambda _step, _rank, stage: 1 + stage)
    first = next(each for each in loaded.analysis.findings if each.cause == "imbalance")
    assert alarms(loaded) == [("imbalance", (2, 3))] and "Stage 1" in first.statement
    # 27 forwards long, against 22.5 with the same work spread evenly.
    assert first.share == pytest.approx(4.5 / 27, abs=0.01)


def test_slow_links_are_hand_offs(tmp_path):
    loaded = opened(tmp_path, latency=0.03)
    assert alarms(loaded) == [("hand-offs", (0, 1))]
    assert "30 ms" in loaded.analysis.findings[0].statement


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"slowness": slow(2, 4, {14})}, "starting on job rank 2: "),
        (
            {"between": lambda step, rank: {"loader": ((step, rank) == (14, 2) and 1.0) or 0.0}},
            "starting on job rank 2, in the data loader: ",
        ),
    ],
)
def test_a_slow_step_says_where_it_started(tmp_path, job, words):
    loaded = opened(tmp_path, replicas=2, **job)
    (finding,) = (each for each in loaded.analysis.findings if each.cause != "bubble")
    assert (finding.cause, finding.ranks) == ("slow step", (2,))
    assert finding.statement.startswith(f"Step 14 was slow, {words}")


def test_accumulation_makes_one_iteration_of_several_steps(tmp_path):
    loaded = opened(
        tmp_path, steps=26, between=lambda step, _: {"optimizer": 0.4} if step % 4 == 1 else {}
    )
    iterations = loaded.analysis.iterations
    assert (iterations.steps, iterations.seconds) == (4, pytest.approx(1.6, rel=0.02))
    assert loaded.analysis.tokens_per_second == pytest.approx(4000 / 1.6, rel=0.02)
    assert alarms(loaded) == [("between steps", (0, 1))]
    assert loaded.analysis.findings[0].share == pytest.approx(0.25, abs=0.02)


def test_time_outside_the_recorder_is_not_called_time_between_steps(tmp_path):
    folder = jobs.write(tmp_path, between=lambda _step, _rank: {"unrecorded steps": 30})
    for path in folder.iterdir():
        opening = '{"type": "step"'
        path.write_text(path.read_text().replace(opening, '{"type": "closed"}\n' + opening))
    loaded = load_paths([folder])
    assert alarms(loaded) == [] and loaded.analysis.iterations is None


def test_an_outlier_and_a_step_that_is_asked_for_outlast_a_long_recording(tmp_path):
    job = {"microbatches": 2, "steps": 1200, "slowness": slow(1, 5, {14})}
    loaded = opened(tmp_path, wanted=77, **job)
    assert [step.step + 1 for step in loaded.steps[:3]] == [14, 77, 1001]
    assert alarms(loaded) == [("slow step", (1,))]
    points = loaded.analysis.points
    assert max(points).number == 14 and len(points) <= 512 and points[-1].number > 1195


def test_many_slow_steps_have_their_full_share(tmp_path):
    saves = set(random.Random(0).sample(range(3, 601), 120))

    def saving(step, rank):
        return {"saving": 0.9 * (step in saves and rank == 0)}

    first = opened(tmp_path, microbatches=2, steps=600, between=saving).analysis.findings[0]
    assert (first.cause, first.ranks) == ("slow step", (0,)) and "between steps" in first.statement
    assert first.share == pytest.approx(0.5, abs=0.07)


def test_following_comes_to_the_same_findings(tmp_path):
    source = jobs.write(tmp_path / "source", replicas=2, steps=8, slowness=slow(3, 3))
    (live := tmp_path / "live").mkdir()
    follower = Follower([live])
    for start in range(0, 20_000, 900):
        for path in sorted(source.iterdir()):
            with (live / path.name).open("ab") as file:
                file.write(path.read_bytes()[start : start + 900])
            loaded = follower.poll().loaded
    assert loaded.analysis.findings == load_paths([source]).analysis.findings
    assert [pipeline.step_count for pipeline in loaded.pipelines] == [8, 8]


def test_the_reference_jobs(reference):
    def answer(name):
        loaded = load_paths([reference / "field" / name])
        index = loaded.first_to_show
        return loaded, report(loaded, index, loaded.pipelines[index].latest, 0)

    _, result = answer("slow-loader")
    assert result["iteration_seconds"] == pytest.approx(0.8, abs=0.06)
    assert result["between_steps"][0]["seconds"] == pytest.approx(0.5, abs=0.01)
    assert (result["findings"][0]["cause"], result["findings"][0]["ranks"]) == (
        "between steps",
        (0,),
    )
    loaded, result = answer("slow-replica")
    assert (alarms(loaded), result["pipeline"]) == ([("slow rank", (3,))], 2)
    assert loaded.steps[-1].lanes[1].busy == pytest.approx(0.25, abs=0.02)
    costs = answer("ends-with-eval")[0].measured(0).checked_costs
    assert costs.forward == pytest.approx([0.02] * 4, rel=0.1)
    assert costs.backward == pytest.approx([0.04] * 4, rel=0.1)
    for name, steps in (("titan-traces", [3, 3, 6, 6]), ("quoted-label", [1])):
        loaded, result = answer(name)
        assert [step.step + 1 for step in loaded.steps] == steps and alarms(loaded) == []
        assert [result[key] for key in ("schedule", "processes", "microbatches")] == [
            "interleaved",
            2,
            4,
        ]


def test_a_wait_for_a_replica_that_was_not_recorded_is_not_a_heavy_stage(tmp_path):
    jobs.write(tmp_path, replicas=2, slowness=slow(3, 3), wrappers={"0": ["ddp"]})
    (tmp_path / "rank-3.jsonl").unlink()
    loaded = load_paths([tmp_path])
    assert alarms(loaded) == [] and "records are not here" in loaded.all_notes[0]
    assert loaded.analysis.shares["replicas"] == pytest.approx(0.48 / 0.78, abs=0.03)
    assert loaded.measured(0).costs.backward == pytest.approx([0.04, 0.04], rel=0.05)


def test_replicas_that_take_turns_to_be_behind_cost_the_job_every_time(tmp_path):
    def slowness(step, rank, _stage):
        return 3 if rank == 2 + step % 2 else 1

    def pause(step, rank):
        return {"collecting": 0.48 * (rank == step % 2)}

    for name, job, alarm in (
        ("slow", {"slowness": slowness}, ("slow rank", (2, 3))),
        ("paused", {"between": pause}, ("between steps", (0, 1))),
    ):
        loaded = opened(tmp_path / name, replicas=2, **job)
        assert alarms(loaded) == [alarm]
        assert loaded.analysis.findings[0].share == pytest.approx(0.48 / 0.78, abs=0.03)


def test_what_runs_just_before_an_evaluation_still_counts(tmp_path):
    """Two steps accumulate, the optimizer runs, and a step evaluates."""

    def between(step, _rank):
        return {} if step % 3 else {"optimizer": 0.3}

    analysis = opened(tmp_path, between=between, evaluates=lambda step: not step % 3).analysis
    assert analysis.iterations[:2] == (pytest.approx(0.9, rel=0.03), 2)
    assert analysis.between[0].optimizer == pytest.approx(0.3)
    assert analysis.findings[0].cause == "between steps"


@pytest.mark.parametrize("stalled", [5, 9])
def test_one_stall_in_a_few_iterations_is_a_slow_step(tmp_path, stalled):
    def between(step, rank):
        stall = 2.0 * (step == stalled and rank == 1)
        return {"optimizer": 0.01, "stall": stall} if step % 4 == 1 else {}

    loaded = opened(tmp_path, steps=12, between=between)
    assert alarms(loaded) == [("slow step", (1,))]
    assert loaded.analysis.iterations.seconds == pytest.approx(1.21, rel=0.02)


def test_a_findings_share_is_the_accounts(tmp_path):
    analysis = opened(tmp_path, slowness=slow(1, 3, range(8, 21))).analysis
    assert [f.share for f in analysis.findings] == [
        analysis.shares[f.cause] for f in analysis.findings
    ]
