import pytest

from support.board import stand_in_board


@pytest.fixture(scope="session")
def board(demo, tmp_path_factory):
    """The demo's package on a stand-in board. All tests share it, so the emulator answers each input only once."""
    with stand_in_board(demo["out"], tmp_path_factory.mktemp("board")) as board:
        yield board


@pytest.fixture(scope="session")
def scenes(demo):
    """A folder of 60 pictures of 256x192, from 0000.png on, in which the demo's model finds shapes."""
    return demo["out"] / "validation"
