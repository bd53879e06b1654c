"""Compiled loops that look truth tables up, and pass gradients through them.

Arrays hold a feature in each row and a sample in each column, so that loops run along samples.
"""

from typing import Any

import numba
import numpy as np

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")
_inline = numba.njit(forceinline=True)


@kernel
def addresses(bits: Any, wiring: Any) -> Any:
    result = np.zeros((len(wiring), bits.shape[1]), np.uint8)
    for table in range(len(wiring)):
        address = result[table]
        for pin in range(wiring.shape[1] - 1, -1, -1):
            row = bits[wiring[table, pin]]
            for sample in range(len(row)):
                address[sample] += address[sample] + row[sample]
    return result


@kernel
def look_up(words: Any, wiring: Any, entries: Any, bit: int) -> Any:
    """One bit of each table's output, for inputs that are packed 64 samples to a word."""
    result = np.empty((len(wiring), words.shape[1]), np.uint64)
    last, size = wiring.shape[1] - 1, entries.shape[1]
    masks = np.empty(64, np.uint64)
    for table in range(len(wiring)):
        # A table with fewer than six pins is repeated, so that it ignores the others.
        for index in range(64):
            masks[index] = -np.int64(entries[table, index & size - 1] >> bit & 1)
        wires, values = wiring[table], result[table]
        a, b, c = words[wires[0]], words[wires[min(1, last)]], words[wires[min(2, last)]]
        d, e, f = words[wires[min(3, last)]], words[wires[min(4, last)]], words[wires[last]]
        for word in range(len(values)):
            pins = a[word], b[word], c[word], d[word]
            low = _mux(e[word], _four_pins(masks, 0, pins), _four_pins(masks, 16, pins))
            high = _mux(e[word], _four_pins(masks, 32, pins), _four_pins(masks, 48, pins))
            values[word] = _mux(f[word], low, high)
    return result


@_inline
def _four_pins(masks: Any, first: int, pins: Any) -> Any:
    low = _mux(pins[2], _two_pins(masks, first, pins), _two_pins(masks, first + 4, pins))
    high = _mux(pins[2], _two_pins(masks, first + 8, pins), _two_pins(masks, first + 12, pins))
    return _mux(pins[3], low, high)


@_inline
def _two_pins(masks: Any, first: int, pins: Any) -> Any:
    low = _mux(pins[0], masks[first], masks[first + 1])
    return _mux(pins[1], low, _mux(pins[0], masks[first + 2], masks[first + 3]))


@_inline
def _mux(select: Any, low: Any, high: Any) -> Any:
    return low ^ (low ^ high) & select


@kernel
def entry_gradients(addresses: Any, gradients: Any, size: int) -> Any:
    result = np.zeros((len(addresses), size), np.float32)
    for table in range(len(addresses)):
        address, gradient, sums = addresses[table], gradients[table], result[table]
        for sample in range(len(address)):
            sums[address[sample]] += gradient[sample]
    return result


@kernel
def input_gradients(addresses: Any, gradients: Any, entries: Any, wiring: Any, width: int) -> Any:
    """A pin's slope is the entry with that pin high, less the entry with it low."""
    result = np.zeros((width, addresses.shape[1]), np.float32)
    slopes = np.empty(entries.shape[1], np.float32)
    for table in range(len(wiring)):
        address, gradient, entry = addresses[table], gradients[table], entries[table]
        for pin in range(wiring.shape[1]):
            for index in range(len(slopes)):
                slopes[index] = entry[index | 1 << pin] - entry[index & ~(1 << pin)]
            sums = result[wiring[table, pin]]
            for sample in range(len(address)):
                sums[sample] += gradient[sample] * slopes[address[sample]]
    return result
