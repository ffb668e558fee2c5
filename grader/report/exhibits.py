"""What a student's page shows of the data. It keeps hold of the public splits only."""

from base64 import b64encode
from dataclasses import replace
from functools import cached_property
from io import BytesIO

import numpy as np

from grader.dataset import Dataset
from grader.report.plots import Axis, Frame, Plot
from grader.result import Result

_PICTURE_SIDE = 128
_DOTS = 300


class Exhibits:
    """Shared by a whole class, so that each picture is encoded once."""

    def __init__(self, dataset: Dataset, one_split: bool) -> None:
        """With `one_split`, the training and validation sets are the same rows."""
        train, pictures = dataset.train, dataset.pictures
        self._train = train
        self._validation = dataset.validation
        self._one_split = one_split
        self.has_pictures = pictures and train.x.shape[3:] in ((), (1,), (3,), (4,))
        self.wide_pictures = pictures and train.x.shape[2] > 2 * train.x.shape[1]
        self.one_input = train.x[0].size == 1
        self._encoded: dict[int, str] = {}

    def picture(self, row: int) -> str:
        """A validation picture as a `data:` address."""
        if row not in self._encoded:
            from PIL import Image

            pixels = np.asarray(self._validation.x[row])
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
            image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
            png = BytesIO()
            image.save(png, "PNG", compress_level=3)
            self._encoded[row] = "data:image/png;base64," + b64encode(png.getvalue()).decode()
        return self._encoded[row]

    def fit(self, result: Result) -> Plot:
        plot = self._fit(result)
        return replace(plot, square_dots="") if self._one_split else plot

    def _fit(self, result: Result) -> Plot:
        """A regression's curve over the data; with several inputs, answers against targets."""
        train, validation = result.fitted["train"], result.fitted["validation"]
        if not self.one_input:
            frame = Frame(self._targets, self._targets)
            ends = [self._targets.low, self._targets.high]
            return Plot(
                frame,
                frame.dots(self._train.y[: len(train), 0], train),
                frame.dots(self._validation.y[: len(validation), 0], validation),
                frame.line(ends, ends),
            )
        data = self._data
        x = np.append(self._train.x[: len(train)], self._validation.x[: len(validation)])
        order = np.argsort(x)
        curve = data.frame.line(x[order], np.array(train + validation)[order])
        return Plot(data.frame, data.round_dots, data.square_dots, curve)

    @cached_property
    def _targets(self) -> Axis:
        return Axis.around(np.append(self._train.y[:_DOTS, 0], self._validation.y[:_DOTS, 0]))

    @cached_property
    def _data(self) -> Plot:
        splits = [(e.x[:_DOTS].ravel(), e.y[:_DOTS, 0]) for e in (self._train, self._validation)]
        frame = Frame(Axis.around(np.append(splits[0][0], splits[1][0])), self._targets)
        return Plot(frame, frame.dots(*splits[0]), frame.dots(*splits[1]))
