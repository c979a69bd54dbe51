"""Key bindings that explain themselves.

A key means one thing on every tab, though the editor has its own s, S and t.
"""

from textual.binding import Binding

# By action: its keys and its name. The timeline's own are in its panel.
_KEYS = {
    "compare": ("a", "Add to Compare"),
    "copy_settings": ("C", "Copy settings"),
    "delete": ("d,delete", "Delete"),
    "edit": ("e", "Edit"),
    "add_file": ("f", "Add a CSV"),
    "follow": ("F", "Follow"),
    "charts": ("g", "Charts"),
    "hint": ("h", "Hint"),
    "details": ("i", "Details"),
    "skip_lesson": ("j", "Skip lesson"),
    "keep_measuring": ("k", "Keep measuring"),
    "load": ("l", "Load"),
    "mark": ("m", "Mark"),
    "job_map": ("M", "Map"),
    "next": ("n", "Next"),
    "name": ("N", "Name"),
    "start_over": ("o", "Start over"),
    "slow_step": ("O", "Slow step"),
    "breakdown": ("p", "Breakdown"),
    "race": ("r", "Race"),
    "next_replica": ("R", "Replica"),
    "sort": ("s", "Sort"),
    "reverse": ("S", "Reverse the sort"),
    "split": ("s", "Split"),
    "split_all": ("S", "Split all"),
    "text": ("t", "Text"),
    "undo": ("u", "Undo"),
    "redo": ("U", "Redo"),
    "table": ("t", "Table"),
    "next_x": ("v", "Versus"),
    "save_plan": ("w", "Write the plan"),
    "export": ("x", "Export"),
    "next_y": ("y", "Next figure"),
    "previous": ("backspace", "Back"),
    "filter": ("slash", "Filter"),
    "back": ("escape", "Back"),
}


def key(action: str, tooltip: str, *, show: bool = False, priority: bool = False) -> Binding:
    """An action's binding, listed in the help and the palette, and with `show` in the footer."""
    keys, name = _KEYS[action]
    return Binding(keys, action, name, show=show, priority=priority, tooltip=tooltip, id=action)


def explained(
    keys: str, action: str, name: str, tooltip: str, display: str | None = None
) -> Binding:
    return Binding(keys, action, name, show=False, key_display=display, tooltip=tooltip)
