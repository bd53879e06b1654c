"""Choosing each layer's lanes and buffers, and predicting the cycles that follow from them.

The core is a chain of blocks. The first is the framer, and each later one is the window and the
synapses of a convolution or of the read-out. A block ends with the stages that need no buffer:
neurons, an encoder, counters, or the decision.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import ceil, prod

from tritree.gateware.core import Options
from tritree.gateware.ternary import area
from tritree.gateware.ternary.decision import Decision
from tritree.gateware.ternary.encoders import Averager, Follower
from tritree.gateware.ternary.fold import Fold, folds
from tritree.gateware.ternary.framer import Framer
from tritree.gateware.ternary.memories import cost
from tritree.gateware.ternary.neurons import Comparators, Counters, Neurons
from tritree.gateware.ternary.synapses import Synapses
from tritree.gateware.ternary.window import Window
from tritree.model.errors import TritreeError
from tritree.model.layers.encoders import Encoder, MovingWindow
from tritree.model.layers.ternary import Readout, SpikeCount, TernaryConv
from tritree.model.network import Network

# By default, the fastest plan that costs at most this much more than the smallest.
DEFAULT_PREMIUM = 1.05


@dataclass(frozen=True)
class Block:
    """Does ``units`` pieces of work a frame, of ``cycles`` each, through layers ``layers``.

    A piece that starts in cycle t delivers its last value in cycle ``t + cycles + delay``.
    """

    layers: range
    fold: Fold | None
    units: int
    cycles: int
    delay: int
    lanes: int


@dataclass(frozen=True)
class Link:
    """The room after a block: ``slots`` batches of ``units`` pieces, taken at piece ``claim``."""

    units: int
    claim: int
    slots: int


@dataclass(frozen=True)
class Plan:
    """``links[n]`` follows ``blocks[n]``."""

    blocks: tuple[Block, ...]
    links: tuple[Link, ...]
    interval: int
    latency: int


def plan(network: Network, options: Options) -> Plan:
    """The cheapest plan that takes at most ``options.interval`` cycles for a frame."""
    choices = _choices(network, options.continuous)
    priced = [
        [(_price(network, block), _busy(block, options.continuous), block) for block in blocks]
        for blocks in choices
    ]
    frontier = _frontier(priced)
    if not frontier:
        raise TritreeError("no choice of lanes suits these layers")
    if options.interval is None:
        allowed = [each for each in frontier if each[1] <= DEFAULT_PREMIUM * frontier[-1][1]][:1]
    elif not (allowed := [each for each in frontier if each[0] <= options.interval]):
        fastest = frontier[0][0]
        reason = "one for each sample" if fastest == network.formats[0].size else "with most lanes"
        raise TritreeError(
            f"an interval of {options.interval:,} cycles cannot be met: "
            f"a frame takes at least {fastest:,}, {reason}"
        )
    interval, _, blocks = allowed[-1]
    links = _links(network, blocks, interval, options.continuous)
    return Plan(blocks, links, interval, _latency(blocks, links))


def _choices(network: Network, endless: bool) -> list[list[Block]]:
    """For each block, every form that it can take."""
    layers, formats = network.layers, network.formats
    for index, layer in enumerate(layers):
        if not isinstance(layer, Encoder | TernaryConv | SpikeCount | Readout):
            raise TritreeError(f"layer {network.layer_name(index)} has no streaming hardware")
    starts = [at for at, layer in enumerate(layers) if isinstance(layer, TernaryConv | Readout)]
    delays = [_delay(layer, endless) for layer in layers]
    lanes = formats[1].size // formats[0].size if isinstance(layers[0], Encoder) else 1
    delay = Framer.latency - 1 + sum(delays[: starts[0]])
    choices = [[Block(range(starts[0]), None, formats[0].size, 1, delay, lanes)]]
    for start, end in zip(starts, [*starts[1:], len(layers)], strict=True):
        layer, fixed = layers[start], Window.latency - 1 + sum(delays[start:end])
        assert isinstance(layer, TernaryConv | Readout)
        choices.append(
            [
                Block(
                    range(start, end),
                    fold,
                    fold.positions,
                    fold.cycles,
                    fixed + Synapses.latency(fold),
                    fold.outputs,
                )
                for fold in folds(layer, formats[start])
            ]
        )
    return choices


def _delay(layer: object, endless: bool) -> int:
    match layer:
        case TernaryConv():
            return Neurons.latency if layer.has_membrane else Comparators.latency
        case SpikeCount():
            return Counters.latency
        case Readout():
            return Decision.latency(endless)
    return Averager.latency if isinstance(layer, MovingWindow) else Follower.latency


def _price(network: Network, block: Block) -> float:
    return sum(cost(area.layer(network, at, block.fold, block.lanes, 2)) for at in block.layers)


def _results(block: Block, endless: bool) -> int:
    """How many results a frame the read-out's block gives."""
    return block.units if endless else 1


def _busy(block: Block, endless: bool) -> int:
    """The cycles that a frame takes. A result must leave before the next one is begun."""
    work = block.units * block.cycles
    if block.fold and isinstance(block.fold.layer, Readout):
        return max(work, _results(block, endless) * (block.cycles + block.delay + 1))
    return work


_Chain = tuple[int, float, tuple[Block, ...]]


def _frontier(priced: list[list[tuple[float, int, Block]]]) -> list[_Chain]:
    """Interval, cost and blocks of each plan that no other beats in both, the fastest first."""
    by_lanes: dict[int, list[_Chain]] = {1: [(0, 0, ())]}
    for options in priced:
        longer: dict[int, list[_Chain]] = {}
        for price, busy, block in options:
            longer.setdefault(block.lanes, []).extend(
                (max(interval, busy), total + price, (*blocks, block))
                for lanes, chains in by_lanes.items()
                # A word is gathered from whole beats of the block before.
                if block.fold is None or block.fold.inputs % lanes == 0
                for interval, total, blocks in chains
            )
        by_lanes = {lanes: _undominated(chains) for lanes, chains in longer.items()}
    return by_lanes[1]


def _undominated(chains: list[_Chain]) -> list[_Chain]:
    kept: list[_Chain] = []
    for chain in sorted(chains, key=lambda chain: chain[:2]):
        if not kept or chain[1] < kept[-1][1]:
            kept.append(chain)
    return kept


def _links(
    network: Network, blocks: tuple[Block, ...], interval: int, endless: bool
) -> tuple[Link, ...]:
    """Enough slots that a credit is back in time, even if every block spreads its work evenly."""
    links = []
    for source, sink in pairwise(blocks):
        inside = [network.layers[at] for at in source.layers]
        window = prod(layer.window for layer in inside if isinstance(layer, SpikeCount))
        units = source.units // sink.units
        row = 1 if source.fold else network.formats[0].shape[1]
        claim = min((window - 1) * row, units - 1)
        filling = (units - 1 - claim) * Fraction(interval, source.units)
        loop = filling + source.cycles + source.delay + sink.cycles + 4
        links.append(Link(units, claim, ceil(loop / Fraction(interval, sink.units))))
    units = blocks[-1].units // _results(blocks[-1], endless)
    return (*links, Link(units, units - 1, 1))


def _latency(blocks: tuple[Block, ...], links: tuple[Link, ...]) -> int:
    """Play one frame through the credits, batch by batch, with the hardware's own rules."""
    free = [0] * len(blocks)
    returns: list[list[int]] = [[] for _ in blocks]
    done = [0] * len(blocks)
    finish = 0

    def work(at: int, ready: int, pieces: int) -> None:
        """Block ``at`` does ``pieces``, of which only the first may have to claim a slot."""
        nonlocal finish
        block, link = blocks[at], links[at]
        batch, unit = divmod(done[at], link.units)
        start = max(ready, free[at])
        if unit == link.claim and batch >= link.slots:
            start = max(start, returns[at][batch - link.slots])
        free[at] = start + pieces * block.cycles
        done[at] += pieces
        if at:
            returns[at - 1].append(free[at] + 2)
        if done[at] % link.units == 0:
            if at + 1 < len(blocks):
                work(at + 1, free[at] + block.delay + 1, 1)
            else:
                finish = free[at] + block.delay
                returns[at].append(finish + 1)

    for _ in range(blocks[1].units):
        for pieces in filter(None, (links[0].claim, links[0].units - links[0].claim)):
            work(0, 0, pieces)
    return finish - (free[0] - 1)
