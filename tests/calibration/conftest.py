import pytest

from support.models import everything, pictures, read, write_model


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    """Reads a Darknet cfg's text as a model with seeded weights."""
    return lambda cfg: read(write_model(tmp_path_factory.mktemp("model"), cfg))


@pytest.fixture(scope="session")
def model(model_of):
    """A small float model with every kind of layer."""
    return model_of(everything())


@pytest.fixture(scope="session")
def images():
    """Calibration images for the small models."""
    return pictures(24, (32, 32, 3))


@pytest.fixture(scope="session")
def other_images():
    """Images to evaluate the small models on."""
    return pictures(8, (32, 32, 3), seed=1)
