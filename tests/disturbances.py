"""What befalls a radiograph between the detector and the archive, applied to an 8-bit picture."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def padding(picture, rng):
    return np.pad(picture, rng.integers(0, 60, (2, 2)))


def collimator(picture, rng):
    """A bright, noisy frame, a little askew."""
    frame = rng.integers(10, 45, (2, 2))
    framed = Image.fromarray(np.pad(picture, frame, constant_values=245))
    askew = framed.rotate(rng.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=245)
    return askew + rng.normal(0, 1, (askew.height, askew.width))


def marker(picture, rng):
    image = Image.fromarray(picture)
    corner = rng.choice([0.14, 0.86], 2) * image.size
    words = str(rng.choice(["L", "R", "R AP", "L\nPORT"]))
    ImageDraw.Draw(image).text(
        tuple(corner), words, 255, ImageFont.load_default(20), "mm", stroke_width=0.5
    )
    return np.asarray(image)


def exposure(picture, rng):
    return 900 + 2000 * (picture / 255) ** rng.choice([0.6, 1.6])


def compression(picture, rng):
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "JPEG", quality=int(rng.integers(80, 95)))
    return np.asarray(Image.open(stream))


ALL = (padding, collimator, marker, exposure, compression)
