"""boot= and remote= are checked before anything is built or sent."""

from pathlib import Path

import pytest

import yolo2dpu
from yolo2dpu import UserError
from yolo2dpu.pipeline.deployment.remote_settings import remote_folder

BAD_BOOTS = (
    "--serve 99999",
    "--serve a:b",
    "--score 30",
    "--score 0",
    "--nms nan",
    "--window",
    "--help",
    "--out camera/",
)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("boot", f"detect camera {option}") for option in BAD_BOOTS),
        ("boot", "install here"),
        *(("remote", folder) for folder in ("~", "~/", "~xilinx/yolo", ".", "a/..", "/")),
    ],
)
def test_what_could_not_work_on_the_board_is_refused_before_any_work(name, value):
    with pytest.raises(UserError, match=f"^{name}="):
        yolo2dpu.build("deploy", host="root@127.0.0.1", ssh="false", **{name: value})
    assert not Path("out").exists()


def test_a_remote_folder_is_in_the_home_or_absolute():
    assert list(map(remote_folder, ["~/a/", "~//a", "/opt/a", "a~"])) == ["a", "a", "/opt/a", "a~"]
