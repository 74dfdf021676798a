"""Step: layer-wise reconstruction of the quantized network, with GPTQ-style rounding so that the errors cancel."""

from dataclasses import replace

from yolo2dpu.board.model.description import CLASSES
from yolo2dpu.calibration.augment import with_mirror_images
from yolo2dpu.calibration.positions import placed
from yolo2dpu.calibration.reconstruction.gptq import with_rounded_solution
from yolo2dpu.calibration.reconstruction.layerwise import ApplySolution, LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping
from yolo2dpu.calibration.refinement.image_selection import images_wanted
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.model import Model

_DAMPING = Damping(least=0.01, when_scarce=5)


def reconstruct(state: RefinementState, rounding: ApplySolution = with_rounded_solution) -> RefinementState:
    """Find each convolution's integers by least squares and `rounding`. Mirror images make up for too few images."""
    context = state.context
    student = state.graph.replacing(placed(layer, state.positions) for layer in state.graph.layers)
    images = with_mirror_images(images_wanted(state.graph), context.images)
    sensitivities = state.sensitivities
    if len(images) > len(context.images):
        sensitivities = {name: sensitivity.with_mirror_images() for name, sensitivity in sensitivities.items()}
    reconstruction = LayerwiseReconstruction(
        state.graph,
        student,
        sensitivities,
        rounding,
        _DAMPING,
        smooth=state.smooth,
        unsolved=_one_to_one_classes(state.model),
    )
    reconstructed = reconstruction.run(images, context.seed, context.checkpoints.within("reconstruction"))
    return replace(state, reconstructed=reconstructed)


def _one_to_one_classes(model: Model) -> list[str]:
    """The class outputs of one-to-one heads, which are better rounded to nearest than solved.

    Such a head has one cell for each object, so least squares would fit little but its background.
    """
    heads = [index for index, head in enumerate(model.heads) if head.one_to_one]
    return [model.graph.outputs[model.description.fields(head)[CLASSES].output] for head in heads]
