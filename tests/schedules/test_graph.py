from pipetui.schedules.actions import held_after, parse_action
from pipetui.schedules.graph import NONE, Graph
from pipetui.schedules.schedule import Schedule


def actions(row):
    return [parse_action(word) for word in row.split()]


def needs(graph):
    """For each action, the one that it needs and the link between them."""
    edges = zip(graph.actions, graph.sources, graph.links, strict=True)
    return {
        str(a): (source != NONE and str(graph.actions[source]), link) for a, source, link in edges
    }


def test_each_kind_needs_its_own_input():
    graph = Graph([actions("0F0 0B0"), actions("1F0 2F0 2B0 1I0 1W0")], stages=3)
    assert needs(graph) == {
        "0F0": (False, 0),
        "1F0": ("0F0", 1),
        "2F0": ("1F0", 0),
        "2B0": ("2F0", 0),
        "1I0": ("2B0", 0),
        "1W0": ("1I0", 0),
        "0B0": ("1I0", 1),
    }


def test_a_stage_may_be_on_two_ranks_as_in_dualpipe():
    graph = Graph([actions("0F0 1F1 1B1 0B0"), actions("0F1 1F0 1B0 0B1")], stages=2)
    crossings = {
        (str(graph.actions[sender]), graph.ranks[sender], graph.ranks[receiver])
        for sender, receiver in graph.hand_offs()
    }
    assert crossings == {("0F0", 0, 1), ("0F1", 1, 0), ("1B0", 1, 0), ("1B1", 0, 1)}
    assert sorted(graph.order) == list(range(8))


def test_an_unfinished_step_lacks_only_the_inputs_that_are_not_in_it():
    graph = Graph([actions("0F0"), actions("1F0 1F1")], stages=2)
    assert needs(graph) == {"0F0": (False, 0), "1F0": ("0F0", 1), "1F1": (False, 0)}


def test_the_order_stops_where_ranks_wait_for_each_other():
    graph = Graph([actions("0F0 0B0 0F1 0B1"), actions("1F0 1F1 1B0 1B1")], stages=2)
    assert [str(graph.actions[node]) for node in graph.order] == ["0F0", "1F0"]


def test_a_pair_can_deadlock_where_its_halves_would_not():
    later = ["1F0", "1F1", "1B0", "1B1"]
    apart = Schedule.from_strings("", [["0F0", "0F1", "0B0", "0B1"], later])
    paired = Schedule.from_strings("", [["0F0", "(0F1;0B0)OVERLAP_F_B", "0B1"], later])
    assert (len(apart.graph.order), len(paired.graph.order)) == (8, 2)


def test_activations_are_held_from_the_forward_to_the_backward_or_its_weight_half():
    row = actions("0F0 1F0 1I0 0B0 1W0")
    assert list(held_after(row)) == [1, 2, 2, 1, 0]
    assert list(held_after(row, sizes=[10, 3])) == [10, 13, 13, 3, 0]
