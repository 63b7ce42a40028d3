"""Extremely randomized regression trees: each node tries one random cut of every feature, eight at a time.

A node is a row of `links`, its feature and its first child, and an entry of `numbers`, its cut. A
leaf has the child 0, and its value for a number. Features are padded (see `vector.padded`).
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.vector import LANES, load, spread, store

_JUDGES = 256  # The most rows on which a node's cuts are compared.
_TRIES = 3  # Draws of cuts before a node that none divides becomes a leaf.


@intrinsic
def _above(_: Any, left: Any, right: Any) -> Any:
    """1 in the lanes where `left` is above `right`, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">", *arguments), arguments[0].type)

    return left(left, right), generate


@part
def _uniform(state: np.ndarray) -> float:
    """The next number of Knuth's linear congruential generator, between 0 and 1."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@kernel
def grow(
    features: np.ndarray,
    width: int,
    targets: np.ndarray,
    order: np.ndarray,
    leaf: int,
    state: np.ndarray,
    spans: np.ndarray,
    work: np.ndarray,
    links: np.ndarray,
    numbers: np.ndarray,
    root: int,
) -> int:
    """Grow a tree from node `root` on the shuffled rows `order`, with `leaf` or more in a leaf; return its end."""
    stride, node, end = features.shape[1], root, root + 1
    spans[0, 0], spans[0, 1] = 0, len(order)
    while node < end:
        start, stop = spans[node - root, 0], spans[node - root, 1]
        size, total, square = min(stop - start, _JUDGES), 0.0, 0.0
        for place in range(start, start + size):
            total += targets[order[place]]
            square += targets[order[place]] ** 2
        mean, best, feature, cut = total / size, 1e-5 * square, -1, np.float32(0)
        for _ in range(_TRIES if size >= 2 * leaf else 0):
            for first in range(0, width, LANES):
                # A cut between two of the node's own rows follows the feature's distribution, however skewed.
                one = load(features, order[start + int(_uniform(state) * size)] * stride + first)
                other = load(features, order[start + int(_uniform(state) * size)] * stride + first)
                cuts = one + (other - one) * spread(features, _uniform(state))
                counts = sums = spread(features, 0)
                for place in range(start, start + size):
                    right = _above(load(features, order[place] * stride + first), cuts)
                    counts += right
                    sums += right * spread(features, targets[order[place]] - mean)
                store(work, 0, cuts)
                store(work, LANES, counts)
                store(work, 2 * LANES, sums)
                for lane in range(LANES):
                    count = work[1, lane]
                    gain = work[2, lane] ** 2 * size / (count * (size - count))
                    if leaf <= count <= size - leaf and gain > 1.001 * best:  # Rounding must not break a tie.
                        best, feature, cut = gain, first + lane, work[0, lane]
            if feature >= 0:
                break
        if feature < 0:
            for place in range(start + size, stop):
                total += targets[order[place]]
            links[node, 0], links[node, 1], numbers[node] = 0, 0, total / (stop - start)
        else:
            middle = start
            for place in range(start, stop):
                row = order[place]
                order[place] = order[middle]
                order[middle] = row
                middle += features[row, feature] <= cut
            links[node, 0], links[node, 1], numbers[node] = feature, end, cut
            spans[end - root, 0], spans[end - root, 1] = start, middle
            spans[end - root + 1, 0], spans[end - root + 1, 1] = middle, stop
            end += 2
        node += 1
    return end


@kernel
def predict(features: np.ndarray, roots: np.ndarray, links: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """out += the mean of the trees' values for each row."""
    for root in roots:
        for row in range(len(features)):
            node = root
            while links[node, 1]:
                node = links[node, 1] + (features[row, links[node, 0]] > numbers[node])
            out[row] += numbers[node] / len(roots)
