from contextlib import ExitStack, closing

import numpy as np
import pytest
from toy import ToyCore

from tritree.api.simulated import power_up
from tritree.gateware.core import Options
from tritree.hw.boards import find_board
from tritree.hw.design import Design, Settings
from tritree.hw.xc7 import toolchain
from tritree.model import golden


@pytest.fixture(scope="session")
def toy_design():
    def make(network, board="zedboard", *, scores=True, target="generic", **settings):
        core = ToyCore(network, Options(scores=scores, target=target))
        return Design(core, find_board(board), Settings(**settings))

    return make


@pytest.fixture
def simulate():
    """Icarus starts at once, which matters more than speed on designs this small."""
    with ExitStack() as stack:
        yield lambda design: stack.enter_context(closing(power_up(design, simulator="icarus")))


@pytest.fixture(scope="session")
def random_frames():
    def make(network, count, seed=0):
        source = network.input.format
        rng = np.random.default_rng(seed)
        return rng.integers(source.low, source.high + 1, (count, *source.shape))

    return make


@pytest.fixture(scope="session")
def assert_golden():
    def check(device, network, frames):
        results = device.classify(frames)
        np.testing.assert_array_equal(results.scores, golden.scores(network, frames))
        assert results.labels == [network.labels[n] for n in golden.classify(network, frames)]

    return check


@pytest.fixture(scope="session")
def xc7():
    tools = toolchain.Toolchain(toolchain.default_folder())
    if not tools.installed:
        pytest.skip("the open 7-series tools are not set up: run `tritree setup xc7`")
    return tools
