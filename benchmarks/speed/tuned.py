"""The best that Keras alone can do: `python tuned.py MODELS INPUTS.npy MODE BATCH`.

TensorFlow is imported once, and a single-threaded worker is forked for each core. Models are
loaded without their optimizer, and nothing is scored or written. `tuning.py` chooses the setting.
"""

import gc
import multiprocessing
import os
import sys
from pathlib import Path

for library in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
    os.environ[library] = "1"
gc.disable()
# Keras imports these if it can, which takes a second. The grader's workers skip them too.
sys.modules.update(dict.fromkeys(["IPython", "matplotlib", "pandas", "scipy", "sklearn"]))

import keras  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402


def outputs(model, x, mode, batch):
    if mode == "predict":
        return model.predict(x, batch, verbose=0)
    if mode == "predict_on_batch":
        call = model.predict_on_batch
    elif mode == "eager":
        call = model
    else:
        call = tf.function(model, autograph=False, jit_compile={"graph": False, "xla": True}[mode])
    # Batches of one size need one trace, so the last batch overlaps the one before it.
    batch = min(batch, len(x))
    result = np.empty((len(x), *model.output_shape[1:]), "float32")
    for start in [*range(0, len(x) - batch, batch), len(x) - batch]:
        result[start : start + batch] = call(x[start : start + batch])
    return result


def predict(path, x, mode, batch):
    return path.stem, outputs(keras.models.load_model(path, compile=False), x, mode, batch)


def _work(path):
    return predict(path, inputs, sys.argv[3], int(sys.argv[4]))


gc.freeze()
gc.enable()

if __name__ == "__main__":
    inputs = np.load(sys.argv[2])
    paths = sorted(Path(sys.argv[1]).glob("*.keras"))
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        for student, predictions in pool.imap_unordered(_work, paths):
            print(student, predictions.shape, flush=True)
    os._exit(0)  # TensorFlow takes a while to shut down.
