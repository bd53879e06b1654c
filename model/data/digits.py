"""scikit-learn's handwritten digits, which need no download."""

import numpy as np

from tritree.model.data.dataset import TRAIN, Dataset, stable_parts
from tritree.model.inputs import Image

DIGITS_CREDIT = "Optical Recognition of Handwritten Digits (Alpaydin and Kaynak), from scikit-learn"


def digits_dataset() -> Dataset:
    """1,797 images of 8 x 8, with their 17 grey levels spread over 0 to 255."""
    from sklearn.datasets import load_digits

    levels, classes = load_digits(return_X_y=True)
    frames = np.rint(levels * 255 / 16).astype(np.uint8).reshape(-1, 8, 8, 1)
    parts = stable_parts(np.full(len(frames), TRAIN), (frame.tobytes() for frame in frames))
    return Dataset("digits", Image(8, 8), tuple("0123456789"), classes, parts, frames.__getitem__)
