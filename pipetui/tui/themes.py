"""The app's two themes, and the palette that suits whichever theme is on."""

from dataclasses import replace
from functools import cache

from textual.app import App
from textual.theme import Theme

from pipetui.render.palette import DARK, LIGHT, Palette, blend

DARK_THEME, LIGHT_THEME = "pipetui-dark", "pipetui-light"


def _theme(name: str, palette: Palette, *, dark: bool) -> Theme:
    return Theme(
        name,
        primary=palette.accent,
        secondary=palette.memory,
        accent=palette.accent,
        warning=palette.warning,
        error=palette.bad,
        success=palette.good,
        foreground=palette.text,
        background=palette.background,
        surface=blend(palette.background, palette.text, 0.06),
        panel=blend(palette.background, palette.text, 0.1),
        dark=dark,
        variables={
            "border-blurred": palette.faint,
            "text-muted": palette.muted,
            "scrollbar": palette.faint,
            "scrollbar-background": palette.background,
        },
    )


THEMES = (_theme(DARK_THEME, DARK, dark=True), _theme(LIGHT_THEME, LIGHT, dark=False))


@cache
def _palette(dark: bool, has_colour: bool) -> Palette:
    return replace(DARK if dark else LIGHT, has_colour=has_colour)


def palette_of(app: App[object]) -> Palette:
    return _palette(app.current_theme.dark, not app.no_color)
