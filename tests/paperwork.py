"""Grey pictures that are not radiographs, drawn as modalities and workstations draw them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def dose_sheet(rng):
    """Lines of text of any size, light on dark or dark on light, perhaps ruled."""
    width, height = (int(side) for side in rng.choice([512, 768, 1024, 2048], 2))
    ground = int(rng.choice([0, 40, 200, 255]))
    ink = 255 * (ground < 128)
    size = int(width * rng.uniform(0.012, 0.04))
    image = Image.new("L", (width, height), ground)
    draw, font, is_ruled = ImageDraw.Draw(image), ImageFont.load_default(size), rng.random() < 0.5
    for line in range(rng.integers(4, 30)):
        top = size * (1 + 1.6 * line)
        words = f"Series {line}   kV {rng.integers(60, 140)}   DAP {rng.random():.3f} Gy cm2   AP"
        draw.text((size, top), words, ink, font)
        if is_ruled:
            draw.line((0, top - 2, width, top - 2), ink)
    return image


def screenshot(rng):
    """A dose sheet under flat panels with labels."""
    image = dose_sheet(rng)
    draw = ImageDraw.Draw(image)
    for _ in range(12):
        corner = rng.uniform(0, 0.8, 2) * image.size
        far = corner + rng.uniform(0.05, 0.3, 2) * image.size
        draw.rectangle((*corner, *far), int(rng.integers(30, 230)), outline=0)
        draw.text(tuple(corner + 6), "Worklist  Export", 255, font_size=16)
    return image


def sheets(count):
    rng = np.random.default_rng(0)
    return [np.asarray(draw(rng)) for _ in range(count) for draw in (dose_sheet, screenshot)]
