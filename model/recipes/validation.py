"""The figure that every recipe records."""

import numpy as np

from tritree.model import golden
from tritree.model.data import Dataset
from tritree.model.network import Network


def validation(network: Network, dataset: Dataset) -> dict[str, float]:
    """The accuracy on the validation split, as a note, if there is such a split."""
    if not len(dataset.indices("validation")):
        return {}
    frames, classes = dataset.split("validation")
    accuracy = np.mean(golden.classify(network, frames) == classes)
    return {"validation_accuracy": round(float(accuracy), 4)}
