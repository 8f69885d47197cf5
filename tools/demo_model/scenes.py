"""The demo model's training data: small landscapes drawn by code, and their captions."""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]

SIDE = 128
OVERSAMPLING = 3

COLOURS: dict[str, Colour] = {
    "red": (218, 44, 48),
    "orange": (250, 128, 16),
    "yellow": (252, 212, 28),
    "blue": (30, 100, 228),
    "purple": (140, 60, 205),
    "pink": (252, 104, 190),
}
CREAM: Colour = (255, 244, 220)
SLATE: Colour = (58, 46, 62)
WOOD: Colour = (104, 68, 52)


@dataclass(frozen=True)
class Sky:
    phrase: str
    zenith: Colour
    horizon: Colour
    disc: Colour
    disc_height: float
    shade: Colour  # what the land fades to in this light
    dimming: float


SKIES = {
    "dawn": Sky("at dawn", (168, 160, 214), (255, 224, 204), (255, 252, 240), 0.42, (190, 170, 200), 0.18),
    "noon": Sky("at noon", (96, 184, 240), (214, 240, 250), (255, 252, 224), 0.17, (255, 255, 255), 0.0),
    "sunset": Sky("at sunset", (104, 62, 120), (255, 178, 112), (255, 238, 186), 0.43, (96, 48, 70), 0.25),
    "night": Sky("at night", (12, 18, 52), (52, 72, 124), (236, 240, 250), 0.19, (16, 26, 66), 0.55),
}


@dataclass(frozen=True)
class Ground:
    phrase: str
    crest: Colour
    foot: Colour
    bulge: float


GROUNDS = {
    "hill": Ground("on a green hill", (124, 196, 88), (48, 132, 78), 0.16),
    "snow": Ground("in the snow", (250, 252, 255), (190, 208, 234), 0.08),
    "desert": Ground("in the desert", (236, 204, 150), (196, 146, 104), 0.05),
    "lake": Ground("by a lake", (132, 190, 104), (70, 140, 88), 0.03),
}


def blend(a: Colour, b: Colour, share: float) -> Colour:
    red, green, blue = (round(x + (y - x) * share) for x, y in zip(a, b, strict=True))
    return red, green, blue


class Pen:
    """Draws in an object's own frame: the origin at its foot, y upward, one unit its height."""

    def __init__(self, image: Image.Image, foot: Point, height: float) -> None:
        self.draw = ImageDraw.Draw(image)
        self.x, self.y, self.unit = (value * image.width for value in (*foot, height))

    def place(self, x: float, y: float) -> Point:
        return self.x + x * self.unit, self.y - y * self.unit

    def polygon(self, colour: Colour, *points: Point) -> None:
        self.draw.polygon([self.place(*point) for point in points], fill=colour)

    def box(self, colour: Colour, left: float, bottom: float, right: float, top: float) -> None:
        self.polygon(colour, (left, bottom), (right, bottom), (right, top), (left, top))

    def oval(self, colour: Colour, x: float, y: float, wide: float, tall: float) -> None:
        self.draw.ellipse([self.place(x - wide, y + tall), self.place(x + wide, y - tall)], fill=colour)

    def dome(self, colour: Colour, y: float, wide: float, tall: float) -> None:
        self.draw.pieslice([self.place(-wide, y + tall), self.place(wide, y - tall)], 180, 360, fill=colour)


def house(pen: Pen, colour: Colour) -> None:
    pen.box(colour, -0.44, 0, 0.44, 0.56)
    pen.polygon(SLATE, (-0.56, 0.54), (0.56, 0.54), (0, 1))
    pen.box(SLATE, -0.3, 0, -0.08, 0.38)
    pen.box(CREAM, 0.08, 0.18, 0.3, 0.4)


def tree(pen: Pen, colour: Colour) -> None:
    pen.box(WOOD, -0.07, 0, 0.07, 0.5)
    for x, y, radius in ((-0.22, 0.58, 0.24), (0.22, 0.58, 0.24), (0, 0.78, 0.29)):
        pen.oval(colour, x, y, radius, radius)


def tent(pen: Pen, colour: Colour) -> None:
    pen.polygon(colour, (-0.6, 0), (0.6, 0), (0, 0.85))
    pen.polygon(SLATE, (-0.18, 0), (0.18, 0), (0, 0.48))


def balloon(pen: Pen, colour: Colour) -> None:
    pen.polygon(colour, (-0.3, 0.76), (0.3, 0.76), (0.08, 0.48), (-0.08, 0.48))
    pen.oval(colour, 0, 0.96, 0.37, 0.37)
    pen.oval(CREAM, 0, 0.93, 0.09, 0.39)
    pen.box(WOOD, -0.09, 0.28, 0.09, 0.43)


def lighthouse(pen: Pen, colour: Colour) -> None:
    pen.polygon(colour, (-0.27, 0), (0.27, 0), (0.16, 0.85), (-0.16, 0.85))
    pen.polygon(CREAM, (-0.227, 0.33), (0.227, 0.33), (0.204, 0.51), (-0.204, 0.51))
    pen.box(CREAM, -0.12, 0.9, 0.12, 1.07)
    pen.box(SLATE, -0.23, 0.84, 0.23, 0.92)
    pen.polygon(SLATE, (-0.2, 1.06), (0.2, 1.06), (0, 1.24))


def mushroom(pen: Pen, colour: Colour) -> None:
    pen.polygon(CREAM, (-0.18, 0), (0.18, 0), (0.12, 0.45), (-0.12, 0.45))
    pen.dome(colour, 0.42, 0.54, 0.5)
    for x, y in ((-0.26, 0.58), (0.02, 0.76), (0.28, 0.57)):
        pen.oval(CREAM, x, y, 0.075, 0.075)


OBJECTS: dict[str, Callable[[Pen, Colour], None]] = {
    draw.__name__: draw for draw in (house, tree, tent, balloon, lighthouse, mushroom)
}


@dataclass(frozen=True)
class Scene:
    colour: str
    thing: str
    ground: str
    sky: str

    def caption(self) -> str:
        article = "an" if self.colour[0] in "aeiou" else "a"
        return f"{article} {self.colour} {self.thing} {GROUNDS[self.ground].phrase} {SKIES[self.sky].phrase}"

    def is_held_out(self) -> bool:
        """One in six of the colour, object and sky triples is never trained on, on any ground."""
        ranks = list(COLOURS).index(self.colour) + list(OBJECTS).index(self.thing) + list(SKIES).index(self.sky)
        return ranks % 6 == 5


SCENES = [Scene(*choice) for choice in itertools.product(COLOURS, OBJECTS, GROUNDS, SKIES)]
TRAINING_SCENES = [scene for scene in SCENES if not scene.is_held_out()]
WORDS = sorted({word for scene in SCENES for word in scene.caption().split()})
KEYWORDS = [*COLOURS, *OBJECTS, *GROUNDS, *SKIES]


def gradient(top: Colour, bottom: Colour, start: float, end: float) -> Image.Image:
    side = SIDE * OVERSAMPLING
    share = np.clip((np.linspace(0, 1, side) - start) / (end - start), 0, 1)[:, None, None]
    column = np.array(top) * (1 - share) + np.array(bottom) * share
    return Image.fromarray(column.round().astype(np.uint8)).resize((side, side), Image.Resampling.NEAREST)


def fill_below(image: Image.Image, outline: Callable[[float], float], paint: Image.Image) -> None:
    side = image.width
    mask = Image.new("1", image.size)
    points = [(i / 48 * side, outline(i / 48) * side) for i in range(49)]
    ImageDraw.Draw(mask).polygon([*points, (side, side), (0, side)], fill=1)
    image.paste(paint, mask=mask)


def paint_sky(sky: Sky, disc_x: float) -> Image.Image:
    image = gradient(sky.zenith, sky.horizon, 0, 0.58)
    glow = Image.radial_gradient("L").point(lambda r: round(130 * max(0.0, 1 - r / 180) ** 2))
    reach = image.width // 3
    corner = round(disc_x * image.width) - reach, round(sky.disc_height * image.height) - reach
    image.paste(sky.disc, corner, glow.resize((2 * reach, 2 * reach)))
    Pen(image, (disc_x, sky.disc_height), 1).oval(sky.disc, 0, 0, 0.075, 0.075)
    return image


def draw(scene: Scene, rng: random.Random) -> Image.Image:
    sky, ground = SKIES[scene.sky], GROUNDS[scene.ground]
    x, height, phase = rng.uniform(0.38, 0.62), rng.uniform(0.42, 0.5), rng.uniform(0, math.tau)
    image = paint_sky(sky, 0.5 + rng.choice((-1, 1)) * rng.uniform(0.27, 0.35))

    def lit(colour: Colour) -> Colour:
        return blend(colour, sky.shade, sky.dimming)

    far = blend(lit(blend(ground.foot, SLATE, 0.3)), sky.horizon, 0.45)
    haze = gradient(far, blend(far, sky.horizon, 0.4), 0.55, 0.85)
    fill_below(image, lambda u: 0.57 + 0.04 * math.sin(8 * u + phase), haze)
    if scene.ground == "lake":
        water = gradient(blend(sky.horizon, (90, 180, 200), 0.45), lit((44, 134, 164)), 0.62, 0.82)
        fill_below(image, lambda _: 0.63, water)
    crest = 0.82 if scene.ground == "lake" else 0.72
    land = gradient(lit(ground.crest), lit(ground.foot), crest, 1)
    fill_below(image, lambda u: crest + 4 * ground.bulge * (u - x) ** 2, land)

    pen = Pen(image, (x, crest + 0.08), height)
    pen.oval(blend(lit(ground.foot), SLATE, 0.2), 0, 0, 0.25 if scene.thing == "balloon" else 0.5, 0.06)
    OBJECTS[scene.thing](pen, COLOURS[scene.colour])
    return image.reduce(OVERSAMPLING)


def loose_caption(scene: Scene, rng: random.Random) -> str:
    """A caption as someone might type it: whole, partial, reordered, with strange words, or empty."""
    kind = rng.random()
    if kind < 0.1:
        return ""
    if kind < 0.65:
        return scene.caption()
    subject = " ".join(word for word in ("a", scene.colour, scene.thing) if rng.random() < 0.8)
    ground = rng.choice((GROUNDS[scene.ground].phrase, scene.ground))
    sky = rng.choice((SKIES[scene.sky].phrase, scene.sky))
    strange = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8)))
    parts = [part for part in (subject, ground, sky) if rng.random() < 0.8] + [strange] * rng.randint(0, 1)
    rng.shuffle(parts)
    return rng.choice((" ", ", ")).join(parts)
