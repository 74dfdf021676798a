"""Say what the model is, what it costs, and whether the DPU can run it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.common.console import print_table, say, warn
from yolo2dpu.common.files import require_file
from yolo2dpu.pipeline.artifacts.schemas.inspection import ElfInspection, InspectedLayer, Inspection
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import is_elf, model_source
from yolo2dpu.pipeline.tasks import freeze

if TYPE_CHECKING:
    from yolo2dpu.network.graph import Graph

_NOTABLE_SHARE = 0.01
_USUAL_SIZE = 416, 416  # for a graph that takes any


def _summarizable(settings: Settings) -> bool:
    """Whether model= is a frozen graph or TensorFlow Lite, whose ops can be listed even if `freeze` fails."""
    file = model_source(settings).file
    return file is not None and not settings.data and file.kind in ("frozen", "tflite")


def _check(settings: Settings) -> None:
    """Refuse a model or a dcf= that cannot be found."""
    model_source(settings)
    if settings.dcf:
        require_file(settings.dcf)


def _run(job: Job) -> None:
    """Write inspect.json: an ELF's nodes, or a model's ops and, if it was frozen, its layers."""
    if is_elf(job.settings):
        from yolo2dpu.pipeline.deployment.elf_inspection import write_inspection

        write_inspection(Path(str(job.settings.model)), job.settings.clock, job.target)
        return

    from yolo2dpu.dpu.spare_time import default_widening
    from yolo2dpu.network.formats.tensorflow.summary import summarize_as_frozen, summarize_graph_def, summarize_tflite
    from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
    from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu, load_float
    from yolo2dpu.pipeline.model_words import about_model

    file = None if job.settings.data else model_source(job.settings).file
    model = None if job.failure else load_float(job.out)
    if file and file.kind == "tflite":
        summary = summarize_tflite(file.path)
    elif file and file.kind == "frozen":
        summary = summarize_graph_def(file.path, job.settings.size or _USUAL_SIZE)
    else:
        assert model
        summary = summarize_as_frozen(model.graph)
    inspection = Inspection(**asdict(summary), summary=summary.lines(), not_frozen=job.failure)
    if model:
        piecewise = with_piecewise_activations(model)
        _add_layers(inspection, piecewise.graph, job.settings)
        inspection.default_widening = default_widening(piecewise, chosen_dpu(job.settings))
        inspection.about = about_model(model)
        if model.heads:
            inspection.cpu_work = cpu_work(model)
    inspection.write(job.target)


def _add_layers(inspection: Inspection, graph: "Graph", settings: Settings) -> None:
    """Fill in an inspection's costs, for each layer and in all, and warn of what the DPU cannot run."""
    from yolo2dpu.dpu.checks import find_problems, memory_bytes
    from yolo2dpu.dpu.cycles import elapsed_cycles, estimated_ms
    from yolo2dpu.dpu.description import why_unserved
    from yolo2dpu.dpu.speed import compiled_ms
    from yolo2dpu.network import cost
    from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu
    from yolo2dpu.pipeline.model_words import kind_of

    dpu = chosen_dpu(settings)
    inspection.operations = cost.total_operations(graph)
    inspection.parameters = cost.parameter_count(graph)
    inspection.memory_bytes = memory_bytes(graph)
    inspection.dpu = dpu.name
    inspection.clock_mhz = settings.clock
    # A bench's DPU time is scaled by a compiled program's cycles. Otherwise compiling is not worth its seconds.
    inspection.is_compiled = settings.bench is not None
    time_ms = compiled_ms if inspection.is_compiled else estimated_ms
    inspection.estimated_ms = time_ms(graph, dpu, settings.clock)
    inspection.unserved = why_unserved(dpu)
    inspection.problems = find_problems(graph, dpu)
    inspection.layers = [
        InspectedLayer(
            name=layer.name,
            kind=kind_of(layer),
            activation=layer.activation.kind if layer.activation else None,
            shape=graph.shapes[layer.name],
            operations=cost.operations(layer, graph),
            parameters=layer.parameter_count,
            cycles=elapsed_cycles(layer, graph, dpu),
        )
        for layer in graph.layers
    ]
    for problem in inspection.problems:
        warn(f"this will not compile for the {dpu.name}. {problem}")


def _show(settings: Settings) -> None:
    """Print the table of layers and the totals, or why the model cannot be frozen."""
    if is_elf(settings):
        _show_elf(ElfInspection.read(settings.out), settings)
        return
    found = Inspection.read(settings.out)
    if found.not_frozen:
        work = "unknown, as its shapes are" if found.operations is None else f"{found.operations / 1e6:.2f} MOPS"
        say("\n".join([*found.summary, f"Work: {work}.", f"It cannot be frozen. {found.not_frozen}"]))
        return
    rows = (
        [
            layer.name,
            layer.kind,
            layer.activation or "",
            "x".join(map(str, layer.shape)),
            f"{layer.operations / 1e6:.2f}",
            f"{layer.parameters:,}",
            f"{layer.cycles / found.clock_mhz / 1e3:.2f}",
        ]
        for layer in found.layers
    )
    print_table(["layer", "kind", "activation", "shape", "MOPS", "parameters", "est. ms"], rows, text_columns=3)
    say("\n".join(["", *found.summary, *found.about]))
    say(f"Work: {(found.operations or 0) / 1e6:.2f} MOPS. Parameters: {found.parameters:,}.")
    _show_speed(found, settings)


def _show_speed(found: Inspection, settings: Settings) -> None:
    """Print the DPU's time, and then what will not compile, or else the whole board's frame rate."""
    obstacles = [f"{settings.dcf} {found.unserved}"] if found.unserved else found.problems
    if found.is_compiled and not obstacles:
        basis = "a compiled program"
    else:
        basis = "the layers alone. `compile` times the whole program"
    each = " for each tile" if found.cpu_work and found.cpu_work.tiling else ""
    time = f"{found.estimated_ms:.1f} ms{each}"
    say(f"DPU time on a {found.dpu} at {found.clock_mhz:g} MHz: {time}, an estimate from {basis}.")
    say("\n".join(f"Will not compile: {obstacle}" for obstacle in obstacles) or "Every layer fits this DPU.")
    if obstacles or found.cpu_work is None:
        return
    say(BoardRates(settings).summary(found.cpu_work, found.estimated_ms * found.clock_mhz * 1e3))
    if settings.prune or settings.widen:
        say("  That is before prune= and widen=, which `compile` counts.")
    elif settings.refine and settings.widen is None and found.default_widening >= _NOTABLE_SHARE:
        say(f"  Refinement adds up to {found.default_widening:.0%} to the DPU's time, for accuracy. widen=0 adds none.")


def _show_elf(found: ElfInspection, settings: Settings) -> None:
    """Print the table of an ELF's nodes, and its summary."""

    def shapes(indices: list[int]) -> str:
        """The shapes of the tensors with these indices, as one cell."""
        return ", ".join("x".join(map(str, found.tensors[index].shape)) for index in indices)

    rows = (
        [
            node.name,
            "+".join(node.does) or "(no code)",
            shapes(node.inputs),
            shapes(node.outputs),
            f"{node.operations / 1e6:.2f}",
            f"{node.instructions:,}",
            f"{node.cycles / found.clock_mhz / 1e3:.2f}",
        ]
        for node in found.nodes
    )
    print_table(["node", "does", "from", "to", "MOPS", "instructions", "est. ms"], rows, text_columns=4)
    say("\n".join(["", *found.summary]))
    say(f"Every tensor is in {settings.out / 'inspect.json'}, and every instruction in {settings.out / 'listing.txt'}.")


WORK = Work(
    run=_run,
    makes=(Inspection.FILE,),
    settings=(*freeze.WORK.settings, "clock"),
    reads=lambda settings: {**model_source(settings).files(), "dcf": settings.dcf},
    facts=lambda settings: ["timed by compiling"] if settings.bench else [],
    example="model=my.cfg camera=1280x720",
    also_takes=("model", "dcf", "camera", "bench"),
    check=_check,
    check_shown=BoardRates,
    show=_show,
    tolerant=_summarizable,
)
