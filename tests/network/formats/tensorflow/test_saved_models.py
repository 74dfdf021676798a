"""SavedModels and TensorFlow 1 checkpoints read as the network that was saved, as its frozen graph does."""

import shutil
from types import SimpleNamespace

import pytest

from support.tensorflow_models import (
    LEAKY_RELUS,
    assert_reads_as,
    freeze,
    keras_network,
    read,
    tf1_network,
    tf1_session,
    v1,
)
from yolo2dpu import UserError


@pytest.fixture(scope="module", params=LEAKY_RELUS)
def training_run(request, tmp_path_factory):
    """A folder with one TensorFlow 1 network as a checkpoint, a SavedModel and a frozen graph, and its logits."""
    folder = tmp_path_factory.mktemp("training_run")
    with tf1_session() as session:
        network = tf1_network(session, LEAKY_RELUS[request.param])
        v1.train.Saver().save(session, str(folder / "run/model.ckpt-7"))
        inputs = {"image": network.image, "training": network.training}
        v1.saved_model.simple_save(session, str(folder / "saved"), inputs, {"boxes": network.decoded})
        freeze(session, network.decoded, folder / "model.pb")
    return SimpleNamespace(folder=folder, expected=network.expected)


@pytest.mark.parametrize("path", ["run/model.ckpt-7.meta", "run/model.ckpt-7", "run", "saved", "model.pb"])
def test_a_training_graph_is_cut_down_to_its_network(training_run, path):
    model = assert_reads_as(training_run.folder / path, training_run.expected)
    assert "preprocessing" in model.notes[0]
    assert "after BiasAdd" in model.notes[1]
    assert not model.warnings
    assert model.graph.convs[0].activation.kind == "leaky"


def test_a_checkpoint_without_its_index_is_refused(training_run):
    shutil.copytree(training_run.folder / "run", "run", ignore=shutil.ignore_patterns("*.index"))
    with pytest.raises(UserError, match=r"model\.ckpt-7\.index"):
        read("run")


def test_a_saved_model_that_keras_exported_reads_with_no_notes():
    model, expected = keras_network()
    model.export("saved", verbose=False)
    assert assert_reads_as("saved", expected).notes == ()
