"""Digests that say which model a search's figures are about."""

import hashlib

from yolo2dpu.common.files import sha256_of
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import as_arrays, as_metadata
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.settings import Settings, as_text

_SCORING_SETTINGS = "method", "refine", "seed", "finetune", "batch", "clock"  # that a candidate's figures depend on


def weights_digest(model: Model) -> str:
    """A digest of a model's weights, which is the same at any input size."""
    return digest_of(_checksums(model))


def subject_of(model: Model, settings: Settings) -> str:
    """A digest of a float model and all else that its candidates' figures depend on, for a report to know them by.

    It is of stored values alone. The size, pruning and widening that a search chooses do not change it.
    """
    files = [settings.out / "dataset.json", settings.out / validation_file(settings), settings.dcf]
    return digest_of(
        {
            "arrays": _checksums(model),
            "metadata": as_metadata(model),
            "settings": {name: as_text(getattr(settings, name)) for name in _SCORING_SETTINGS},
            "files": [sha256_of(path) for path in files if path],
        }
    )


def validation_file(settings: Settings) -> str:
    """The output folder's list of the images that a search scores on. With data=, that is always the valid part."""
    return "data/valid.json" if settings.data else "validation.json"


def _checksums(model: Model) -> list[str]:
    """The checksum of each of a model's arrays."""
    arrays = as_arrays(model)
    del arrays["header"]  # which has the input's size
    return [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays.values()]
