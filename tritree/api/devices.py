"""A model on a board, or on a simulation of one."""

from tritree.api import AnyPath, Model
from tritree.api.models import Answer
from tritree.hw.describe import model_info
from tritree.hw.host.connect import connect
from tritree.hw.host.device import DEFAULT_TIMEOUT, Device
from tritree.hw.host.link import Buffer
from tritree.model.data import read_frames
from tritree.model.errors import TritreeError
from tritree.model.zoo import load

_SIMULATION_TIMEOUT = 600.0


def open_device(
    model: Model, device: str, *, timeout: float | None = None, buffer: Buffer | None = None
) -> Device:
    """Connect to a board that holds ``model``. Use the result in a ``with`` block.

    ``device`` is one of ``hw.host.connect.FORMS``, or ``sim[:BOARD[:SHELL]]`` to simulate the
    Verilog that ``build`` would make.
    """
    if timeout is not None and not 0 < timeout < float("inf"):
        raise TritreeError(f"the timeout must be a number of seconds above zero, not {timeout}")
    network = load(model)
    kind, *choices = device.split(":", 2)
    if kind != "sim":
        info, timeout = model_info(network), timeout or DEFAULT_TIMEOUT
        return Device(connect(device), info, timeout=timeout, buffer=buffer)

    from tritree.api import boards, simulated

    board, shell = (*choices, None, None)[:2]
    design = boards.design(network, board or "zedboard", shell=shell, target="generic", scores=True)
    link, buffer = simulated.connect(design)
    return Device(link, model_info(network), timeout=timeout or _SIMULATION_TIMEOUT, buffer=buffer)


def run_on_device(
    model: Model, *files: AnyPath, device: str, timeout: float | None = None
) -> list[Answer]:
    """Like ``run``, but in hardware. ``scores`` is empty unless it was built with ``--scores``."""
    network = load(model)
    batches = [(file, read_frames(file, network.input)) for file in files]
    answers = []
    with open_device(network, device, timeout=timeout) as hardware:
        for file, frames in batches:
            results = hardware.classify(frames)
            rows = enumerate(zip(results.labels, results.scores.tolist(), strict=True))
            answers += [Answer(str(file), frame, label, scores) for frame, (label, scores) in rows]
    return answers
