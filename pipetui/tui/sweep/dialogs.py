"""The Sweep tab's questions."""

from textual.widgets import Input

from pipetui.errors import InputError
from pipetui.render.reports.sweep import sweep_table
from pipetui.settings.kinds import Integer
from pipetui.settings.sweep_options import MAX_ROUNDS
from pipetui.sweeps.results import SweepState
from pipetui.text import counted
from pipetui.tui.dialogs import Prompt, SaveAs
from pipetui.tui.widgets.notice import Notice


class AddRounds(Prompt):
    """Answers with a whole number, as text."""

    def __init__(self, state: SweepState) -> None:
        so_far = state.wanted(state.grid.groups[0])
        explanation = (
            f"There are {counted(so_far, 'round')}; four times as many halve the intervals. "
            "Choose once: adding rounds until a verdict appears finds false ones."
        )
        super().__init__("Add rounds", explanation, str(min(3 * so_far, MAX_ROUNDS)))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.prevent_default()
        try:
            self.dismiss(str(Integer(1, MAX_ROUNDS).parse(event.value)))
        except InputError as error:
            self.query_one(Notice).show(f"The rounds to add {error}", "error")


def export_dialog(state: SweepState) -> SaveAs:
    name = f"sweep-{state.entry_id}.csv" if state.entry_id else "sweep.csv"
    explanation = "End the name with .csv, .json or .md."
    return SaveAs("Export the table", explanation, name, sweep_table(state).export)
