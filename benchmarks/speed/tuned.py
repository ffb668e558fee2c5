"""The best that Keras alone can do: `python tuned.py MODELS INPUTS.npy`.

TensorFlow is imported once, and a single-threaded worker is forked for each core. Models are
loaded without their optimizer, and called directly, which spares the tracing that `predict` does.
"""

import gc
import multiprocessing
import os
import sys
from pathlib import Path

for library in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
    os.environ[library] = "1"
gc.disable()

import keras  # noqa: E402
import numpy as np  # noqa: E402

BATCH = 200


def predict(path):
    model = keras.models.load_model(path, compile=False)
    batches = [x[start : start + BATCH] for start in range(0, len(x), BATCH)]
    return path.stem, np.concatenate([model(batch, training=False) for batch in batches])


x = np.load(sys.argv[2])
gc.freeze()
gc.enable()
paths = sorted(Path(sys.argv[1]).glob("*.keras"))
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    for student, outputs in pool.imap_unordered(predict, paths):
        print(student, outputs.shape, flush=True)
os._exit(0)  # TensorFlow takes a while to shut down.
