"""An emulated terminal's screen as a picture. Needs the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 10, 20, 10
_LOWER_BLOCKS = "▁▂▃▄▅▆▇█"
_LEFT_BLOCKS = "▏▎▍▌▋▊▉"
_BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
_NAMED = {"brown": "yellow", "default": None}


@cache
def _font(is_bold):
    return ImageFont.truetype(f"DejaVuSansMono{'-Bold' * is_bold}.ttf", 16.6)


def _colour(name, default):
    name = _NAMED.get(name, name) or default
    return f"#{name}" if len(name) == 6 and set(name) <= set("0123456789abcdef") else name


@cache
def _cell(char, ink, paper, is_bold):
    """Blocks and braille are drawn to fill the cell exactly, as terminals draw them."""
    scale = 4 if "⠀" <= char <= "⣿" else 1
    image = Image.new("RGB", (WIDTH * scale, HEIGHT * scale), paper)
    pen = ImageDraw.Draw(image)
    if char in _LOWER_BLOCKS:
        pen.rectangle((0, round(HEIGHT * (7 - _LOWER_BLOCKS.index(char)) / 8), WIDTH, HEIGHT), ink)
    elif char in _LEFT_BLOCKS:
        pen.rectangle((0, 0, round(WIDTH * (_LEFT_BLOCKS.index(char) + 1) / 8) - 1, HEIGHT), ink)
    elif char == "▀":
        pen.rectangle((0, 0, WIDTH, HEIGHT // 2 - 1), ink)
    elif scale > 1:
        for bit, (column, row) in enumerate(_BRAILLE_DOTS):
            if (ord(char) - 0x2800) >> bit & 1:
                pen.circle((20 * column + 10, 20 * row + 10), 7.5, ink)
    else:
        pen.text((0, 16), char, ink, _font(is_bold), anchor="ls")
    return image.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)


def snapshot(screen):
    return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]


def paint(rows):
    frame = _colour(rows[0][0].bg, "black")
    size = len(rows[0]) * WIDTH + 2 * MARGIN, len(rows) * HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, frame)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            ink, paper = _colour(cell.fg, "white"), _colour(cell.bg, "black")
            ink, paper = (paper, ink) if cell.reverse else (ink, paper)
            picture = _cell(cell.data or " ", ink, paper, cell.bold)
            image.paste(picture, (MARGIN + x * WIDTH, MARGIN + y * HEIGHT))
    return image
