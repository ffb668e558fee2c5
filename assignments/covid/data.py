"""A simulated epidemic: daily cases in three waves, with reporting noise. Not real counts."""

import numpy as np

WAVES = ((45, 18, 900), (250, 30, 5500), (335, 20, 9000))  # Peak day, width in days, height.


def generate(rng, rows):
    day = rows + 1
    expected = sum(
        height * np.exp(-(((day - peak) / width) ** 2) / 2) for peak, width, height in WAVES
    )
    background = 300 * (1 - np.exp(-day / 30))
    return day, rng.poisson((expected + background) * rng.lognormal(0, 0.08, len(day)))
