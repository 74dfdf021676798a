"""The checker of a program's tokens finds what has been taken out."""

import pytest

from support.graphs import small_detector
from support.kernels import compiled, tokens, without_flags
from yolo2dpu.dpu.ordering import first_hazard


@pytest.fixture(scope="module")
def kernel():
    return compiled(small_detector())


@pytest.fixture(scope="module")
def some_tokens(kernel):
    """Every fifth token of a program that has them between most pairs of engines."""
    every = list(tokens(kernel))
    assert len({(post.engine, wait.engine) for post, wait in every}) >= 7
    return every[::5]


def test_a_missing_post_is_found(kernel, some_tokens):
    for post, _ in some_tokens:
        assert "has not been posted" in first_hazard(without_flags(kernel, post)).text


def test_a_missing_wait_is_found(kernel, some_tokens):
    for _, wait in some_tokens:
        assert first_hazard(without_flags(kernel, wait))


def test_a_missing_token_is_found_as_a_race(kernel, some_tokens):
    for post, wait in some_tokens:
        assert "may start before" in first_hazard(without_flags(kernel, post, wait)).text
