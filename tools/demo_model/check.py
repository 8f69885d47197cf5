"""Reads a landscape's colour and sky from its pixels, and scores the demo model on scenes left out of its training.

python -m tools.demo_model.check [SHEET.png]
"""

import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from tools.demo_model.scenes import COLOURS, SCENES, SIDE, SKIES, Scene
from tools.program import gesso

HELD_OUT = [scene for scene in SCENES if scene.is_held_out()]
TOLERANCE, LEAST_AREA = 45, 150  # a distance in RGB, and pixels


def colour_areas(picture: Image.Image) -> dict[str, int]:
    """How many pixels of each colour lie where the object stands. Lone specks do not count."""
    middle = np.asarray(picture, float)[SIDE // 5 : SIDE * 9 // 10, SIDE // 5 : SIDE * 4 // 5]
    matches = {name: np.linalg.norm(middle - rgb, axis=-1) < TOLERANCE for name, rgb in COLOURS.items()}
    return {name: int((match[1:, 1:] & match[:-1, :-1]).sum()) for name, match in matches.items()}


def colour_of(picture: Image.Image) -> str | None:
    areas = colour_areas(picture)
    largest = max(areas, key=areas.__getitem__)
    return largest if areas[largest] >= LEAST_AREA else None


def sky_of(picture: Image.Image) -> str | None:
    zenith = np.median(np.asarray(picture)[:4], axis=(0, 1))
    return next((name for name, sky in SKIES.items() if np.linalg.norm(zenith - sky.zenith) < TOLERANCE), None)


def shows(picture: Image.Image, scene: Scene) -> bool:
    return (colour_of(picture), sky_of(picture)) == (scene.colour, scene.sky)


def paint(prompt: str, *flags: object) -> Image.Image:
    with tempfile.TemporaryDirectory() as folder:
        gesso("generate", "-m", "demo", "-p", prompt, "-t", 1, "-o", f"{folder}/a.png", *flags)
        return Image.open(f"{folder}/a.png").convert("RGB")


def paint_held_out() -> list[Image.Image]:
    """Each with the default settings, and its place in the list as its seed."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda i: paint(HELD_OUT[i].caption(), "-s", i), range(len(HELD_OUT))))


def sheet(pictures: Sequence[Image.Image], columns: int, gap: int = 4) -> Image.Image:
    pitch, rows = SIDE + gap, -(-len(pictures) // columns)
    whole = Image.new("RGB", (columns * pitch - gap, rows * pitch - gap), "white")
    for i, picture in enumerate(pictures):
        whole.paste(picture, (i % columns * pitch, i // columns * pitch))
    return whole


def main() -> None:
    pictures = paint_held_out()
    right = sum(map(shows, pictures, HELD_OUT))
    print(f"{right} of {len(HELD_OUT)} pictures show the colour and the sky that were asked for")
    if sys.argv[1:]:
        sheet(pictures, 12).save(sys.argv[1])


if __name__ == "__main__":
    main()
