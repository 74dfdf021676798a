"""Step: layer-wise reconstruction of the quantized network, with GPTQ-style rounding so that the errors cancel."""

from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.description import CLASSES
from yolo2dpu.calibration.augment import with_mirror_images
from yolo2dpu.calibration.positions import placed
from yolo2dpu.calibration.reconstruction.layerwise import LayerwiseReconstruction
from yolo2dpu.calibration.reconstruction.least_squares import Damping
from yolo2dpu.calibration.reconstruction.students import QuantizedStudent
from yolo2dpu.calibration.refinement.image_selection import images_wanted
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv
from yolo2dpu.network.model import Model

_DAMPING = Damping(least=0.004, when_scarce=8)
# A one-to-one head has one cell for each object, so least squares would fit little but its background.
_ONE_TO_ONE_DAMPING = Damping(least=30, when_scarce=0)


def reconstruct(state: RefinementState) -> RefinementState:
    """Find each convolution's integers by least squares and GPTQ. Mirror images make up for too few images."""
    context = state.context
    student = QuantizedStudent(state.graph.replacing(placed(layer, state.positions) for layer in state.graph.layers))
    images = np.stack(with_mirror_images(images_wanted(state.graph), context.images))
    sensitivities = state.sensitivities
    if len(images) > len(context.images):
        sensitivities = {name: sensitivity.with_mirror_images() for name, sensitivity in sensitivities.items()}
    one_to_one = _one_to_one_classes(state.model)

    def damping(conv: Conv) -> Damping:
        """How strongly a convolution is held to its float weights."""
        return _ONE_TO_ONE_DAMPING if conv.name in one_to_one else _DAMPING

    reconstruction = LayerwiseReconstruction(context.teacher.graph, student, state.maps, sensitivities, damping)
    reconstructed = reconstruction.run(images, context.seed, context.checkpoints.within("reconstruction"))
    return replace(state, reconstructed=reconstructed)


def _one_to_one_classes(model: Model) -> list[str]:
    """The names of the class outputs of one-to-one heads."""
    heads = [index for index, head in enumerate(model.heads) if head.one_to_one]
    return [model.graph.outputs[model.description.fields(head)[CLASSES].output] for head in heads]
