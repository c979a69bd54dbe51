import pytest

from pipetui.settings.model import FIELDS
from pipetui.settings.stepping import can_step, stepped


@pytest.mark.parametrize(
    ("name", "texts", "down", "up"),
    [
        ("processes", {"processes": "1"}, "1", "2"),
        ("dim", {"dim": "100", "heads": "3"}, "96", "120"),
        ("dim", {"dim": "32", "heads": "4"}, "32", "64"),
        ("batch_size", {"batch_size": "32", "microbatches": "8"}, "24", "40"),
        ("vocab_size", {"vocab_size": ""}, "128", "512"),
        ("latency", {"latency": "0.25"}, "0", "0.5"),
    ],
)
def test_a_step_gives_a_value_that_works(name, texts, down, up):
    assert [stepped(FIELDS[name], texts, direction) for direction in (-1, 1)] == [down, up]


def test_only_one_number_can_be_stepped():
    assert can_step(FIELDS["forward"], "2")
    assert not any(can_step(FIELDS["forward"], text) for text in ("1,2", "x", "nan"))
