"""Which cuts to make: again and again, the one that costs the detections least per DPU cycle saved."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.pruning.low_rank import narrow_name
from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.cycles import cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv, Graph, Layer, Shape


class Unreachable(UserError):
    """The model has fewer cycles to give than were asked for."""


@dataclass(frozen=True, eq=False)
class PrunableGroup:
    """Channels that can be given up, in order."""

    errors: np.ndarray
    copies: Mapping[str, int]  # how many times each tensor holds them


class _Offer(NamedTuple):
    price: float
    stock: int
    narrower: dict[str, Shape]
    channels: int
    saved: int


class Budget:
    """Each `factorable` convolution has a narrow tensor of its own, which counts once two halves are the cheaper."""

    def __init__(self, graph: Graph, factorable: Collection[Conv], dpu: Dpu) -> None:
        self._graph, self._dpu = graph, dpu
        self._halves = {conv.name: _outline(conv) for conv in factorable}
        self._shapes = graph.shapes | {narrow_name(conv): graph.shapes[conv.name] for conv in factorable}

    def cut(self, stocks: list[PrunableGroup], share: float) -> list[int]:
        """How many channels each stock gives, to save `share` of the cycles."""
        affected = [[layer for layer in self._graph.layers if self._touches(layer, stock)] for stock in stocks]
        original = self._cycles(self._graph.layers, self._shapes)
        gone, owed = [0] * len(stocks), share * original
        savings: list[dict[int, int]] = [{} for _ in stocks]  # by channels given up; good until a cut nearby
        while owed > 0:
            offers = [
                offer
                for index, stock in enumerate(stocks)
                for offer in self._offers(index, stock, gone[index], affected[index], owed, savings[index])
            ]
            if not offers:
                given = share - owed / original
                raise Unreachable(f"prune={share:g} cannot be reached: this model has {given:.0%} to give. Lower it.")
            best = min(offers, key=lambda offer: offer[:2])
            self._shapes |= best.narrower
            gone[best.stock] += best.channels
            owed -= best.saved
            for layers, known in zip(affected, savings, strict=True):
                if not set(layers).isdisjoint(affected[best.stock]):
                    known.clear()
        return gone

    def factorings(self) -> Iterator[tuple[Conv, int]]:
        """The convolutions that the cuts have left cheaper as two, and the channels between their halves."""
        for conv in self._graph.convs:
            if len(self._parts(conv, self._shapes)) == 2:
                yield conv, self._shapes[narrow_name(conv)].channels

    def _offers(
        self, index: int, stock: PrunableGroup, gone: int, layers: list[Layer], owed: float, savings: dict[int, int]
    ) -> Iterator[_Offer]:
        """Down to each multiple of the parallelism, while the price falls: a factoring pays only from some depth."""
        block, left = self._dpu.output_parallel, len(stock.errors) - gone
        price = math.inf
        for count in range(left % block or block, left, block):
            narrower = {
                name: self._shapes[name]._replace(channels=self._shapes[name].channels - count * times)
                for name, times in stock.copies.items()
            }
            if count not in savings:
                savings[count] = self._cycles(layers, self._shapes) - self._cycles(
                    layers, ChainMap(narrower, self._shapes)
                )
            if (saved := savings[count]) > 0:
                earlier, price = price, stock.errors[gone : gone + count].sum() / min(saved, owed)
                if price >= earlier:
                    return
                yield _Offer(price, index, narrower, count, saved)

    def _touches(self, layer: Layer, stock: PrunableGroup) -> bool:
        parts = layer, *self._halves.get(layer.name, ())
        return any(name in stock.copies for part in parts for name in (part.name, *part.inputs))

    def _cycles(self, layers: Collection[Layer], shapes: Mapping[str, Shape]) -> int:
        return sum(cycles(part, shapes, self._dpu) for layer in layers for part in self._parts(layer, shapes))

    def _parts(self, layer: Layer, shapes: Mapping[str, Shape]) -> tuple[Layer, ...]:
        if pair := self._halves.get(layer.name):
            # The count takes moving data for free. To be safe, a new tensor must earn a cycle for each of its words.
            traffic = math.prod(shapes[pair[0].name]) / self._dpu.output_parallel
            if traffic + sum(cycles(half, shapes, self._dpu) for half in pair) < cycles(layer, shapes, self._dpu):
                return pair
        return (layer,)


def _outline(conv: Conv) -> tuple[Conv, Conv]:
    """The two halves, with no more than their cycles depend on."""
    name = narrow_name(conv)
    return replace(conv, name=name), replace(conv, inputs=(name,), weights=conv.weights[:1, :1])
