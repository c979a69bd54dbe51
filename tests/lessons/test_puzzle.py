import random
from itertools import product

import pytest

from pipetui.base.errors import InputError
from pipetui.editing.editor import Place
from pipetui.lessons.catalog import find_lesson
from pipetui.lessons.model import Rules
from pipetui.lessons.puzzle import Puzzle
from pipetui.lessons.reading import load_lesson
from pipetui.schedules.checker import check
from pipetui.settings.model import Settings

PUZZLES = [Puzzle(step.settings, step.puzzle) for step in find_lesson("puzzles").steps]


def least_time(puzzle):
    """Of every order, proved by a model that shares nothing with the planner or the simulator."""
    cp_model = pytest.importorskip("ortools.sat.python.cp_model")
    settings, model = puzzle.settings, cp_model.CpModel()
    ranks, batches = range(settings.processes), range(settings.microbatches)
    # A split backward can do all that a whole one can.
    lengths = {"F": 1, "I": 1, "W": 1} if puzzle.rules.split_backwards else {"F": 1, "B": 2}
    back, frees = list(lengths)[1], list(lengths)[-1]
    start = {key: model.new_int_var(0, 99, "") for key in product(ranks, lengths, batches)}
    end = {key: time + lengths[key[1]] for key, time in start.items()}
    for rank in ranks:
        own = [key for key in start if key[0] == rank]
        model.add_no_overlap(
            model.new_fixed_size_interval_var(start[k], lengths[k[1]], "") for k in own
        )
        spans = [
            (start[rank, "F", m], model.new_int_var(0, 99, ""), end[rank, frees, m])
            for m in batches
        ]
        held = [model.new_interval_var(*span, "") for span in spans]
        model.add_cumulative(held, [1] * len(held), puzzle.rules.memory)
    for rank, m in product(ranks, batches):
        model.add(start[rank, back, m] >= end[rank, "F", m])
        if frees != back:
            model.add(start[rank, frees, m] >= end[rank, back, m])
        if rank:
            model.add(start[rank, "F", m] >= end[rank - 1, "F", m] + int(settings.latency))
            model.add(start[rank - 1, back, m] >= end[rank, back, m] + int(settings.latency))
    step = model.new_int_var(0, 99, "")
    model.add_max_equality(step, end.values())
    model.minimize(step)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 2
    assert solver.solve(model) == cp_model.OPTIMAL
    return solver.objective_value


def follow_hint(puzzle, editor):
    editor = puzzle.hinted(editor)
    return editor.moved(-1) if "move" in editor.remark else editor.split_or_joined()


@pytest.mark.parametrize("puzzle", PUZZLES)
def test_par_is_the_best_of_every_order(puzzle):
    assert puzzle.par == least_time(puzzle)


def test_no_puzzle_opens_solved_and_each_says_how_it_stands():
    opened = [(puzzle, puzzle.opened().timeline) for puzzle in PUZZLES]
    assert not any(puzzle.is_solved(timeline) for puzzle, timeline in opened)
    scores = [puzzle.score(timeline) for puzzle, timeline in opened]
    assert scores[3:] == ["deadlock", "ranks 0 and 1 over 2 microbatches", "21 ticks: 6 over par"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("puzzle", PUZZLES)
def test_hints_lead_to_par_from_any_order(puzzle, seed):
    editor, choose = puzzle.opened(), random.Random(seed)
    for _ in range(15 * seed):
        editor = editor.picking_at(
            choose.randrange(editor.schedule.processes), 30 * choose.random()
        )
        splits = puzzle.rules.split_backwards and choose.random() < 0.3
        editor = editor.split_or_joined() if splits else editor.moved(choose.choice([-1, 1]))
    for _ in range(200):
        if puzzle.is_solved(editor.timeline):
            break
        editor = follow_hint(puzzle, editor)
    assert editor.timeline.makespan == puzzle.par and not check(editor.schedule)
    assert max(editor.schedule.peak_microbatches()) <= puzzle.rules.memory


def test_the_deadlock_opens_on_a_stuck_block():
    assert PUZZLES[3].opened().place == Place(1, 1)


@pytest.mark.parametrize("memory", [1, 2, 4])
def test_a_puzzle_with_no_start_of_its_own_opens_unsolved(memory):
    puzzle = Puzzle(Settings(microbatches=4), Rules(memory))
    assert not puzzle.is_solved(puzzle.opened().timeline)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ('"1f1c"', "Did you mean 1f1b"),
        ('"zbv"', "stage r on rank r"),
        ('"zb-h1"', "only with split_backwards"),
        ('["0F0,0B0", "1F0,1B0"]', "the step's P and M"),
        ('["0F0,0B0", "1F0"]', "row 2, cell 1: 1B0 is missing"),
        ("3", "no schedule called"),
    ],
)
def test_a_bad_start_is_refused_with_its_line(tmp_path, start, message):
    step = f'text = "a"\ntask = "b"\npuzzle = {{ memory = 2, start = {start} }}'
    (path := tmp_path / "mine.toml").write_text(f'version = 1\ntitle = "t"\n[[step]]\n{step}\n')
    with pytest.raises(InputError, match=f"line 6: .*{message}"):
        load_lesson(path)
