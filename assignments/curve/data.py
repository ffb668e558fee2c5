"""Noisy points on a curve that rises, dips and rises again, and leaves the range from 0 to 1."""

import numpy as np


def generate(rng, rows):
    x = rng.uniform(0, 1, len(rows)).round(4)
    y = 1.6 * x + 0.6 * np.sin(2 * np.pi * x) - 0.2 + rng.normal(0, 0.05, len(rows))
    return x, y.round(4)
