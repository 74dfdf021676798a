"""Step: layer-wise reconstruction of the quantized network, with GPTQ-style rounding so that the errors cancel."""

from dataclasses import replace

from yolo2dpu.calibration.augment import with_mirror_images
from yolo2dpu.calibration.positions import placed
from yolo2dpu.calibration.reconstruction.gptq import with_rounded_solution
from yolo2dpu.calibration.reconstruction.layerwise import ApplySolution, LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping
from yolo2dpu.calibration.refinement.image_selection import images_wanted
from yolo2dpu.calibration.refinement.state import RefinementState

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
        state.graph, student, sensitivities, rounding, _DAMPING, smooth=state.smooth
    )
    reconstructed = reconstruction.run(images, context.seed, context.checkpoints.within("reconstruction"))
    return replace(state, reconstructed=reconstructed)
