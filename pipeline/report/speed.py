"""The report's section on speed: the whole board's frame rate, the tiles, and the DPU's time by layer."""

from typing import NamedTuple

from yolo2dpu.board.model.tiling import Tile
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import why_unserved
from yolo2dpu.dpu.speed import cycles_by_layer
from yolo2dpu.pipeline.artifacts import loaders
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.report import tables
from yolo2dpu.pipeline.report.section import Section
from yolo2dpu.pipeline.settings import Settings


class _Tiles(NamedTuple):
    """How a frame is cut into tiles, and a sentence on what they cost."""

    frame: Size
    rectangles: list[Tile]
    cost: str


def speed_section(settings: Settings) -> Section:
    """The frame rate and the time of each stage and layer, or a sentence that the model will not compile."""
    dpu = loaders.chosen_dpu(settings)
    model = loaders.load_quantized(settings.out)
    if why_unserved(dpu, has_other_compiler=True) or find_problems(model.graph, dpu):
        speed = f"It will not compile for the {dpu.name}, and so has no frame rate. `compile` says why."
        return Section({"speed": speed, "timing": None}, {})
    rates = BoardRates(settings)
    work = cpu_work(model)
    by_layer = cycles_by_layer(model.graph, dpu)
    cycles = sum(by_layer.values())
    stages = rates.stages(work, cycles)
    tiles = None
    if model.tiling:
        frame = rates.frame_of(work)
        tiles = _Tiles(frame, model.tiling.tiles(frame), rates.cost_of_tiles(work, cycles))
    timing = {
        "dpu": dpu.name,
        "clock": settings.clock,
        "stages": stages,
        "basis": [sentence for sentence in rates.basis(work, cycles) if not tiles or sentence != tiles.cost],
        "tiles": tiles,
    }
    its_tables = {
        "stages": tables.stages(stages),
        "layer_times": tables.layer_times(by_layer, model.graph.shapes, stages.dpu),
    }
    speed = f"The whole board should reach {rates.phrase(work, cycles)}."
    return Section({"speed": speed, "timing": timing}, its_tables)
