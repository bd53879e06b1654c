"""Learning which inputs a truth table reads.

The gradient of a wire says little, because a table must change with its inputs. So for a few
tables at a time, the gradient at the output is summed by address and by the value of every
candidate input. That gives the loss of the best table on any one pin moved to any candidate, and
the best such move is made. Tables move one by one, since two that move together chase one error.
"""

from typing import Any

import numpy as np
import torch

from tritree.model.nn.table_kernels import kernel

_CANDIDATES = 512  # A wider layer offers each table a random run of this many inputs.
_WINDOW_GROWTH = 6.0  # Late moves gain less, so they need more evidence.
# Flipping an output gains less than its gradient promises. This share of the gradient's size
# stands for the curvature, and favours the table as it is.
_CURVATURE = 0.5
_NEGLIGIBLE = 0.5  # Gradients below this share of a table's mean are skipped.
_OLD_SHARE, _NEW_SHARE = 0.3, 0.5  # Of a moved table's entries.


class Rewirer:
    """Moves pins during the first ``steps`` training steps.

    It watches a ``share`` of the tables, each for ``window`` samples at first.
    """

    def __init__(
        self, shape: tuple[int, int], inputs: int, steps: int, share: float, window: int, seed: int
    ) -> None:
        self._tables, pins = shape
        self._inputs, self._steps, self._window = inputs, steps, window
        self._rng = np.random.default_rng(seed)
        slots = max(1, int(self._tables * share))
        self._watched = np.arange(slots) * self._tables // slots
        self._offsets = np.zeros(slots, np.int64)
        self._sums = np.zeros((slots, 1 << pins), np.float32)
        self._sums_if_high = np.zeros((slots, 1 << pins, min(inputs, _CANDIDATES)), np.float32)
        self._step, self._moves, self._moves_due = 0, 0, 0.0

    def observe(self, bits: Any, addresses: Any, outputs: Any, gradients: Any, top: int) -> None:
        """Take in one step's inputs, and each table's addresses, outputs and gradients."""
        if self._step >= self._steps:
            return
        window = self._window * _WINDOW_GROWTH ** (self._step / self._steps)
        self._step += 1
        self._moves_due += len(self._watched) * min(bits.shape[1] / window, 1)
        watched = self._watched
        pulls = gradients[watched]
        sizes = np.abs(pulls)
        pulls -= sizes * (outputs[watched] * np.float32(_CURVATURE / top) - _CURVATURE / 2)
        pulls *= sizes > _NEGLIGIBLE * sizes.mean(axis=1, keepdims=True)
        samples = torch.from_numpy(bits).T.contiguous().numpy()
        _accumulate(
            addresses[watched], pulls, samples, self._offsets, self._sums, self._sums_if_high
        )

    def move(self, wiring: Any, entries: Any) -> None:
        """Make the moves that are due, in place."""
        while self._moves + 1 <= self._moves_due:
            slot = self._moves % len(self._watched)
            table, sums, if_high = self._watched[slot], self._sums[slot], self._sums_if_high[slot]
            _best_move(wiring[table], entries[table], sums, if_high, self._offsets[slot])
            sums[:], if_high[:] = 0, 0
            self._watched[slot] = (table + 1) % self._tables
            # Clipping gives the inputs at either end their fair share of turns.
            run = if_high.shape[1]
            self._offsets[slot] = min(
                max(self._rng.integers(1 - run, self._inputs), 0), self._inputs - run
            )
            self._moves += 1


@kernel
def _accumulate(
    addresses: Any, pulls: Any, samples: Any, offsets: Any, sums: Any, sums_if_high: Any
) -> None:
    for slot in range(len(pulls)):
        for sample in range(len(samples)):
            pull, address = pulls[slot, sample], addresses[slot, sample]
            if pull != 0:
                sums[slot, address] += pull
                if_high, bits = sums_if_high[slot, address], samples[sample, offsets[slot] :]
                for candidate in range(len(if_high)):
                    if_high[candidate] += pull * np.float32(bits[candidate])


@kernel
def _best_move(wires: Any, entries: Any, sums: Any, if_high: Any, offset: int) -> None:
    # The best table sets each entry against its summed gradient, and so gains that sum's size.
    best, best_pin, best_candidate = np.abs(sums).sum(), -1, 0
    for pin in range(len(wires)):
        gains = np.zeros(if_high.shape[1], np.float32)
        for low in range(len(sums)):
            high = low | 1 << pin
            if low != high:
                both, first, second = sums[low] + sums[high], if_high[low], if_high[high]
                for candidate in range(len(gains)):
                    ones = first[candidate] + second[candidate]
                    gains[candidate] += abs(ones) + abs(both - ones)
        for wire in wires:
            if 0 <= wire - offset < len(gains):
                gains[wire - offset] = 0
        if gains.max() > best:
            best, best_pin, best_candidate = gains.max(), pin, int(gains.argmax())
    if best_pin < 0:
        return
    wires[best_pin] = offset + best_candidate
    typical = best / len(sums)
    for low in range(len(sums)):
        high = low | 1 << best_pin
        if low != high:
            ones = if_high[low, best_candidate] + if_high[high, best_candidate]
            zeros = sums[low] + sums[high] - ones
            old = _OLD_SHARE * (entries[low] + entries[high]) / 2
            entries[low] = old - _NEW_SHARE * zeros / (abs(zeros) + typical)
            entries[high] = old - _NEW_SHARE * ones / (abs(ones) + typical)
