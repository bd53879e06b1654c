"""Using a model in software: the golden model on data sets and on files."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tritree.api import AnyPath, Model
from tritree.model import golden
from tritree.model.data import Dataset, Split, load_dataset, read_frames
from tritree.model.errors import TritreeError
from tritree.model.network import Network
from tritree.model.progress import progress_bar
from tritree.model.zoo import load, names, shipped


@dataclass(frozen=True)
class ZooEntry:
    name: str
    input: str
    shape: tuple[int, ...]
    labels: tuple[str, ...]
    notes: dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """``confusion[truth][answer]`` counts examples, with both indices into ``labels``."""

    accuracy: float
    samples: int
    split: str
    labels: tuple[str, ...]
    confusion: list[list[int]]


@dataclass(frozen=True)
class Answer:
    """The label of one frame. ``frame`` counts from 0 within its file."""

    file: str
    frame: int
    label: str
    scores: list[int]


def zoo() -> list[ZooEntry]:
    """The shipped models."""
    networks = {name: shipped(name) for name in names()}
    return [
        ZooEntry(name, each.input.kind, each.input.format.shape, each.labels, dict(each.notes))
        for name, each in networks.items()
    ]


def evaluate(
    model: Model, data: Dataset | AnyPath, *, split: str = "test", label_column: str | None = None
) -> Evaluation:
    """The golden model's accuracy, which is also the hardware's, on one split of ``data``."""
    network = load(model)
    frames, classes = read_split(network, data, split, label_column)
    answers = []
    with progress_bar(len(frames), "evaluating", "frame") as bar:
        for batch in golden.batches(network, frames):
            answers.append(golden.classify(network, batch))
            bar.update(len(batch))
    confusion = np.zeros((len(network.labels),) * 2, dtype=np.int64)
    np.add.at(confusion, (classes, np.concatenate(answers)), 1)
    accuracy = int(confusion.trace()) / len(classes)
    return Evaluation(accuracy, len(classes), split, network.labels, confusion.tolist())


def run(model: Model, *files: AnyPath) -> list[Answer]:
    """Classify each recording, picture or row of a table in ``files``."""
    network = load(model)
    return [
        Answer(str(file), frame, network.labels[scores.argmax()], scores.tolist())
        for file in files
        for frame, scores in enumerate(golden.scores(network, read_frames(file, network.input)))
    ]


def read_split(
    network: Network, data: Dataset | AnyPath, split: str, label_column: str | None
) -> Split:
    """One split of ``data``, as ``network`` takes it."""
    if not isinstance(data, Dataset):
        data = load_dataset(data, network.input, network.labels, label_column=label_column)
    if (data.input, data.labels) != (network.input, network.labels):
        raise TritreeError(f"{data.name}: open it with the model's input and labels")
    return data.split(split)
