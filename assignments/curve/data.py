"""Noisy points on a curve that rises above 1, then falls below 0."""

import numpy as np


def generate(rng, rows):
    x = rng.uniform(0, 1, len(rows)).round(4)
    y = 1.2 * np.sin(4.6 * x) + 0.5 + rng.normal(0, 0.05, len(rows))
    return x, y.round(4)
