"""What most instructors would write: `python plain.py MODELS INPUTS.npy`."""

import sys
from pathlib import Path

import keras
import numpy as np

x = np.load(sys.argv[2])
for path in sorted(Path(sys.argv[1]).glob("*.keras")):
    outputs = keras.models.load_model(path).predict(x, verbose=0)
    print(path.stem, outputs.shape)
