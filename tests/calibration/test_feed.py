import weakref

import numpy as np

from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.calibration.recipe import Recipe

BATCHES = np.split(np.arange(400).reshape(400, 1, 1, 1), 4)  # each image's one value is its index


def test_the_sample_is_the_first_images_even_after_the_batches_were_read():
    feed = Feed(BATCHES.__getitem__, len(BATCHES))
    list(feed.batches())
    np.testing.assert_array_equal(feed.sample.ravel(), range(MOST_IMAGES))


def test_the_batches_can_be_read_again_after_the_sample():
    feed = Feed(BATCHES.__getitem__, len(BATCHES))
    assert len(feed.sample) == MOST_IMAGES
    for _ in range(2):
        np.testing.assert_array_equal(list(feed.batches()), BATCHES)


def test_batches_that_were_loaded_for_the_sample_are_not_loaded_again():
    loaded = []

    def load(index):
        loaded.append(index)
        return BATCHES[index]

    feed = Feed(load, len(BATCHES))
    assert len(feed.sample) == MOST_IMAGES
    list(feed.batches())
    assert loaded == [0, 1, 2, 3]


def test_the_sample_leaves_out_a_repeated_batch():
    batches = [BATCHES[0], 0, BATCHES[1]]
    np.testing.assert_array_equal(Feed(batches.__getitem__, 3).sample.ravel(), range(200))


def test_without_refinement_no_batch_is_held(model, images):
    references = []

    def load(index):
        batch = images[index : index + 1].copy()
        references.append(weakref.ref(batch))
        return batch

    feed = Feed(load, 4)
    Recipe(refine=False).run(model, feed)
    assert [reference() for reference in references] == [None] * 4
