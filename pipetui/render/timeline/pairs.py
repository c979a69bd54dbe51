"""Two actions at once: one block, with the first across its top and the second across its foot."""

from collections.abc import Sequence

from pipetui.render.cells import Cells
from pipetui.render.palette import style
from pipetui.render.timeline.blocks import Block

PAIR = "▀"


def second_halves(blocks: Sequence[Block]) -> list[Block]:
    """The blocks as the foot of their lane shows them."""
    return [block._replace(span=block.beneath) if block.beneath else block for block in blocks]


def draw_pairs(
    rows: Sequence[Cells], top: Cells, foot: Cells, blocks: Sequence[Block]
) -> list[Cells]:
    """The lane's rows, with each pair split into its two actions.

    `rows` and `top` show each pair as its first action, and `foot` shows it as its second.
    """
    drawn, height, edge = [row.copy() for row in rows], len(rows), -1
    for span, left, right, _, _, beneath in blocks:
        if not beneath:
            continue
        first, last = -(-left // 8), right // 8
        touched = slice(left // 8, -(-right // 8))
        for cells in drawn[(height + 1) // 2 :]:
            cells.chars[touched], cells.styles[touched] = foot.chars[touched], foot.styles[touched]
        if height % 2 and first < last:
            # A cell has two colours, so one that two pairs share goes to the later.
            for column in range(left // 8 if left == edge else first, last):
                upper, lower = (each.styles[max(first, column)].bgcolor for each in (top, foot))
                look = style(upper and upper.name, lower and lower.name)
                drawn[height // 2].write(column, PAIR, look)
        edge = right
        # A cell is left free at either end, as the neighbours' numbers may reach their edges.
        labels, room = (str(span.microbatch), str(beneath.microbatch)), last - first - 2
        if height > 1 and room >= max(map(len, labels)):
            places = [first + (last - first - len(label) + 1) // 2 for label in labels]
        elif room > len("".join(labels)):
            places = [first + 1, last - 1 - len(labels[1])]
        else:
            continue
        label_rows = drawn[max(0, height // 2 - 1)], drawn[min(height - 1, (height + 1) // 2)]
        for label, at, cells, ground in zip(labels, places, label_rows, (top, foot), strict=True):
            cells.write(at, label, ground.styles[at])
    return drawn
