"""Key bindings that explain themselves."""

from textual.binding import Binding


def explained(
    keys: str,
    action: str,
    name: str,
    tooltip: str,
    display: str | None = None,
    *,
    show: bool = False,
) -> Binding:
    """Listed in the help and the palette; with `show`, in the footer too."""
    return Binding(keys, action, name, show=show, key_display=display, tooltip=tooltip)
