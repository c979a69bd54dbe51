"""Round numbers for axes."""

import math


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """At most `most` multiples of 1, 2 or 5 times a power of ten, from low to high."""
    rough = (high - low) / max(1, most - 1)
    if not 0 < rough < math.inf:
        return [low]
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [index * step for index in range(first, last + 1)]


def short_number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def rough_number(value: float) -> str:
    """A short number, to three significant figures."""
    return short_number(float(f"{value:.3g}"))


def parameter_count(count: int) -> str:
    return f"{count / 1e6:.2f}M" if 1e5 <= count < 1e6 else rough_number(count).replace("G", "B")


def row_aligned(low: float, high: float, rows: int) -> tuple[float, float, list[float]]:
    """Limits that cover low to high, and round ticks that fall a whole number of rows apart."""
    power = 10.0 ** math.floor(math.log10((high - low) / rows))
    choices = []
    for step in (factor * power for factor in (1, 2, 5, 10, 20, 50, 100)):
        for spacing in range(2 if rows > 8 else 1, rows):
            per_row = step / spacing
            first = math.floor(low / per_row + 1e-9)
            bottom, top = first * per_row, (first + rows - 1) * per_row
            ticks = [row * per_row for row in range(first, first + rows) if row % spacing == 0]
            if top >= high - per_row * 1e-9 and len(ticks) > 1:
                choices.append((bottom, top, ticks))
    # The tightest fit, with a little given up for more ticks.
    return min(
        choices,
        key=lambda choice: (choice[1] - choice[0]) * (1 + 1 / len(choice[2])),
        default=(low, high, [low, high]),
    )
