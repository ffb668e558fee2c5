"""Pictures of a locomotive and three wagons, each of which carries up to three figures."""

from itertools import product

import numpy as np

HEIGHT, WIDTH = 20, 115
LOCOMOTIVE, WAGON, FIGURE = 23, 28, 7  # Widths in pixels; a wagon's includes its coupling.
SKY, GROUND, WHEELS = range(3)


def stencil(*rows):
    return np.array([[mark == "#" for mark in row] for row in rows])


def figures():
    """Square, circle, diamond, two triangles, cross and bar."""
    y, x = np.abs(np.mgrid[-3:4, -3:4])
    triangle = 2 * x <= np.arange(FIGURE)[:, None] + 1
    square, circle, diamond = (x < 3) & (y < 3), x**2 + y**2 <= 10, x + y <= 3
    return np.array([square, circle, diamond, triangle, triangle[::-1], (x < 2) | (y < 2), x < 2])


def wagons():
    """Flat, low-sided and high-sided."""
    bodies = np.zeros((3, 10, WAGON), bool)
    bodies[:, 8:, 2:] = bodies[:, 9, :2] = True
    bodies[1, 5:, [2, -1]] = bodies[2, 1:, [2, -1]] = True
    return bodies


ENGINE = stencil(
    "              #########",
    "   ####        ####### ",
    "    ##         #   # # ",
    "    ##    #    #   # # ",
    "  #################### ",
    " ##################### ",
    " ##################### ",
    "  #################### ",
    " ######################",
    "#######################",
)
WHEEL = stencil(" ## ", "####", " ## ")


def loads(rng, labels):
    """How many figures each wagon carries, for classes in the order that the spec names them."""
    every = np.array(list(product(range(4), repeat=3)))
    fewest, most = every.min(1), every.max(1)
    classes = [most == 0, (fewest == 0) & (most > 0), (every == 1).all(1), fewest * most > 1]
    counts = np.empty((len(labels), 3), int)
    for label, allowed in enumerate(classes):
        counts[labels == label] = rng.choice(every[allowed], np.sum(labels == label))
    return counts


def generate(rng, rows):
    count = len(rows)
    labels = np.arange(count) % 4
    # Each pixel first gets the number of an ink, and each picture has inks of its own.
    canvas = np.full((count, HEIGHT, WIDTH), SKY, np.uint8)
    inks = [rng.integers(*shades, (count, 3)) for shades in ((200, 256), (120, 200), (0, 70))]

    def new_ink(darkest, lightest):
        inks.append(rng.integers(darkest, lightest, (count, 3)))
        return len(inks) - 1

    def stamp(shapes, top, left, ink, where=True):
        shapes = np.broadcast_to(shapes, (count, *shapes.shape[-2:]))
        picture, y, x = np.nonzero(shapes & np.reshape(where, (-1, 1, 1)))
        canvas[picture, top[picture] + y, left[picture] + x] = ink

    top = rng.integers(3, 7, count)
    left = rng.integers(0, WIDTH - LOCOMOTIVE - 3 * WAGON + 1, count)
    canvas[np.arange(HEIGHT) >= top[:, None] + 13] = GROUND
    stamp(ENGINE, top, left, new_ink(0, 150))
    for axle in (2, 9, 17):
        stamp(WHEEL, top + 10, left + axle, WHEELS)

    for wagon, load in enumerate(loads(rng, labels).T):
        start = left + LOCOMOTIVE + wagon * WAGON
        stamp(rng.choice(wagons(), count), top, start, new_ink(0, 150))
        for axle in (5, 21):
            stamp(WHEEL, top + 10, start + axle, WHEELS)
        # Three places a wagon, taken in a random order.
        places = rng.permuted(np.tile([3, 11, 19], (count, 1)), axis=1)
        for turn in range(3):
            across = start + places[:, turn] + rng.integers(0, 2, count)
            down = top - rng.integers(0, 2, count)
            stamp(rng.choice(figures(), count), down, across, new_ink(0, 170), turn < load)

    palettes = np.stack(inks, axis=1).astype(np.uint8)
    return np.array([p.take(c, axis=0) for p, c in zip(palettes, canvas, strict=True)]), labels
