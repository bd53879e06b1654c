"""A netlist cut into clock cycles, packed into LUTs, counted and built."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from amaranth import Cat, Const, Module, Signal, Value

from tritree.gateware.core import Area, Target
from tritree.gateware.trees.cells import CARRY4_DIGITS, GenericCells, Reader, Xc7Cells
from tritree.gateware.trees.function import ONE, Function, Net
from tritree.gateware.trees.netlist import Chain, Digit, Lut, Netlist
from tritree.gateware.trees.packing import pack

# Synthesis turns three plain registers in a row into a shift register, which costs a LUT.
_RESET_EVERY = 3


class Pipeline:
    """Registers follow every ``levels`` levels of ``netlist``, and the last. They never stall.

    ``outputs`` are registered, and appear ``cycles`` cycles after their inputs.
    """

    def __init__(self, netlist: Netlist, outputs: Sequence[Net], levels: int) -> None:
        self._netlist, self._outputs, self._levels = netlist, outputs, levels
        self._live = netlist.cone(outputs)
        self.cycles = self.cycle(netlist.depth) + 1
        # Logic that only a probe reads is packed apart, so that synthesis drops all of it.
        peers: defaultdict[tuple[int, bool], list[Lut]] = defaultdict(list)
        self._chains = [cell for cell in netlist.cells if isinstance(cell, Chain)]
        for cell in netlist.cells:
            if isinstance(cell, Lut):
                peers[netlist.levels[cell.output], cell.output in self._live].append(cell)
        self._sites = [site for luts in peers.values() for site in pack(luts)]

    def cycle(self, level: int) -> int:
        """The cycle in which the logic of ``level`` works."""
        return max(level - 1, 0) // self._levels

    def areas(self) -> dict[str, Area]:
        """What each owner in the netlist occupies. The input's own registers are under ``""``."""
        owners = self._netlist.owners
        luts, carries, registers = Counter[str](), Counter[str](), Counter[str]()
        last_read = dict.fromkeys(self._outputs, self.cycles)
        for output, inputs, sites, digits in self._live_cells():
            luts[owners[output]] += sites
            carries[owners[output]] += -(-digits // CARRY4_DIGITS)
            for net in inputs:
                last_read[net] = max(last_read.get(net, 0), self._made(output))
        for net, cycle in last_read.items():
            registers[owners[net]] += (cycle - self._made(net)) * (net > ONE)
        return {owner: Area(luts[owner], registers[owner], carries[owner]) for owner in set(owners)}

    def build(self, m: Module, inputs: Value, target: Target) -> "Wires":
        """Add the logic to ``m``."""
        cells = Xc7Cells(m) if target == "xc7" else GenericCells(m)
        wires = Wires(m, [self.cycle(level) for level in self._netlist.levels])
        # Amaranth copies all of a wide signal for each read of one of its bits.
        bits = [Signal(name="") for _ in self._netlist.inputs]
        m.d.comb += Cat(bits).eq(inputs)
        wires.define(self._netlist.inputs, bits)
        work = [(site[0].output, site) for site in self._sites]
        chains = [(chain.outputs[0], chain) for chain in self._chains]
        for output, cell in sorted(
            [*work, *chains], key=lambda item: self._netlist.levels[item[0]]
        ):
            read = partial(wires.read, cycle=self._made(output))
            if isinstance(cell, Chain):
                digits = [_build_digit(cells, digit, read) for digit in cell.digits]
                selects, generates = map(Cat, zip(*digits, strict=True))
                wires.define(cell.outputs, cells.carry_chain(selects, generates, read(cell.carry)))
            else:
                results = cells.site([lut.function for lut in cell], read)
                wires.define([lut.output for lut in cell], results)
        return wires

    def _made(self, net: Net) -> int:
        return self.cycle(self._netlist.levels[net])

    def _live_cells(self) -> Iterator[tuple[Net, list[Net], int, int]]:
        """An output, the inputs, the LUTs and the carry digits of each cell that is kept."""
        for site in self._sites:
            if site[0].output in self._live:
                yield site[0].output, [net for lut in site for net in lut.function.inputs], 1, 0
        for chain in self._chains:
            if not self._live.isdisjoint(chain.outputs):
                luts = sum(bool(_logic(digit)) for digit in chain.digits)
                yield chain.outputs[0], chain.inputs, luts, len(chain.digits)


class Wires:
    """Each net's value in the cycle that makes it, and through registers in any later one."""

    def __init__(self, m: Module, made: Sequence[int]) -> None:
        self._m, self._made = m, made
        self._delayed: dict[Net, list[Value]] = {}

    def define(self, nets: Sequence[Net], values: Value | Sequence[Value]) -> None:
        self._delayed.update((net, [values[index]]) for index, net in enumerate(nets))

    def read(self, net: Net, cycle: int) -> Value:
        if net <= ONE:
            return Const(net, 1)
        copies, delay = self._delayed[net], cycle - self._made[net]
        while len(copies) <= delay:
            plain = len(copies) % _RESET_EVERY != 0
            register = Signal(name=f"n{net}_{len(copies)}", reset_less=plain)
            self._m.d.sync += register.eq(copies[-1])
            copies.append(register)
        return copies[delay]


def _logic(digit: Digit) -> list[Function]:
    return [function for function in digit if function.net is None]


def _build_digit(cells: GenericCells, digit: Digit, read: Reader) -> list[Value]:
    results = iter(cells.site(_logic(digit), read) if _logic(digit) else ())
    return [next(results) if function.net is None else read(function.net) for function in digit]
