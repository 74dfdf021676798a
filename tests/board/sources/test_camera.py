"""Reading the stand-in cameras: the newest frame, the choice of mode, pixel formats, failures and unplugging.

The tests are in one file because they share the reading process.
"""

import errno
import fcntl
import os
import time
from fractions import Fraction

import cv2
import numpy as np
import pytest

from support.camera import Mode, as_camera_jpeg, as_yuyv, jpeg_mode, yuyv_mode
from yolo2dpu.board import BoardError

# Four flat quarters, so that any mix-up of rows, columns or colours shows.
COLOURS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (40, 180, 220)]], np.uint8)
PICTURE = COLOURS.repeat(24, axis=0).repeat(32, axis=1)
MOMENT = 0.1  # seconds in which something that must not happen would have


def quarters(image):
    """The colour in the middle of each quarter of a picture of 64x48."""
    assert image.shape == PICTURE.shape
    return image[12::24, 16::32]


def both_formats(yuyv_rates=(30,), jpeg_rates=(30,), **yuyv_options):
    return [yuyv_mode([PICTURE], rates=yuyv_rates, **yuyv_options), jpeg_mode([PICTURE], rates=jpeg_rates)]


def is_in_use(node):
    """Whether a program has the node set up, or any of its buffers mapped."""
    with (node.folder / "memory").open() as memory:
        try:
            fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture
def scripted(cameras, reader):
    """A function that plugs in a scripted camera and opens it. By default each byte of a frame is its number."""

    def opened(*modes, **quirks):
        node = cameras.plug(0, modes or [Mode()], scripted=True, **quirks)
        reader.open()
        return node

    return opened


class TestTheNewestFrame:
    def test_a_slow_reader_gets_the_newest_frame_and_its_number(self, scripted, reader):
        scripted().capture("." * 7)
        assert reader.next().number == 6
        assert np.array_equal(reader.read("pixels"), np.full((48, 64, 2), 6))

    def test_no_frame_is_given_twice(self, scripted, reader):
        node = scripted()
        node.capture(".")
        reader.next()
        reader.ask("next")
        has_answered_early = reader.has_answered(MOMENT)
        node.capture(".")
        assert reader.answer().number == 1
        assert not has_answered_early

    def test_full_buffers_are_stale_so_a_fresh_frame_is_waited_for(self, scripted, reader):
        node = scripted(most_buffers=4)
        node.capture("." * 10)
        reader.ask("next")
        while not reader.has_answered(0.02):
            node.capture(".")
        frame = reader.answer()
        assert frame.number >= 10
        assert reader.read("pixels")[0, 0, 0] == frame.number

    def test_a_driver_with_one_buffer_still_gives_frames(self, cameras, reader):
        cameras.plug(0, [Mode(rates=(200,))], most_buffers=1)
        reader.open()
        assert reader.next().number < reader.next().number

    def test_a_frame_keeps_its_pixels_when_its_buffer_is_filled_again(self, scripted, reader):
        node = scripted(most_buffers=3)
        node.capture("..")
        reader.next()
        reader.call("keep")
        node.capture("...")
        assert np.all(reader.read("pixels", "kept") == 1)

    @pytest.mark.parametrize("mode", [Mode(), jpeg_mode([PICTURE])], ids=["yuyv", "jpeg"])
    @pytest.mark.parametrize("damage", ["e", "s"], ids=["flagged", "short"])
    def test_a_damaged_frame_gives_way_to_the_newest_whole_one(self, scripted, reader, mode, damage):
        scripted(mode).capture(".." + 2 * damage)
        assert reader.next().number == 1

    @pytest.mark.parametrize("quirk", [{"no_sequence": True}, {"first_sequence": 2**32 - 2}, {"interrupts": True}])
    def test_frames_are_counted_whatever_the_driver_does(self, scripted, reader, quirk):
        scripted(**quirk).capture("....")
        assert reader.next().number == 3

    def test_the_time_and_the_name_are_those_of_the_capture(self, scripted, reader):
        node = scripted()
        before = time.monotonic()
        node.capture(".")
        after = time.monotonic()
        time.sleep(MOMENT)
        frame = reader.next()
        assert before - 1e-6 <= frame.time <= after
        wall_clock = float(frame.name.removeprefix("camera/"))
        assert wall_clock == pytest.approx(frame.time + time.time() - time.monotonic(), abs=5)

    def test_a_timestamp_on_another_clock_gives_way_to_the_time_of_reading(self, scripted, reader):
        scripted(wall_clock=True).capture(".")
        before = time.monotonic()
        assert before <= reader.next().time <= time.monotonic()


class TestTheChoiceOfMode:
    @pytest.mark.parametrize(
        ("yuyv_rates", "jpeg_rates", "board", "chosen"),
        [
            ((30, 15), (30, 15), {"yuyv": 40, "jpeg": 24}, "YUYV, 64x48, 30 frames"),
            ((10, 5), (30, 15), {"yuyv": 40, "jpeg": 24}, "Motion JPEG, 64x48, 30 frames"),
            ((15,), (30,), {"yuyv": 14, "jpeg": 11}, "YUYV, 64x48, 15 frames"),
            ((30,), (30,), {"yuyv": 40, "jpeg": 24, "prefers_jpeg": True}, "YUYV"),
            ((30,), (30,), {"yuyv": 3, "jpeg": 3}, "YUYV"),
            ((30,), (30,), {"yuyv": 3, "jpeg": 3, "prefers_jpeg": True}, "Motion JPEG"),
            ((Fraction(30000, 1001),), (30,), {}, "YUYV, 64x48, 29.97 frames"),
            ((120, 60, 30, 5), (5,), {"yuyv": 3, "jpeg": 3}, "YUYV, 64x48, 30 frames"),
            ((120, 60, 30, 5), (5,), {"yuyv": 42, "jpeg": 3}, "YUYV, 64x48, 60 frames"),
            ((60, Fraction(30000, 1001)), (5,), {"yuyv": 20}, "YUYV, 64x48, 29.97 frames"),
        ],
    )
    def test_the_format_that_brings_more_frames_wins(self, cameras, reader, yuyv_rates, jpeg_rates, board, chosen):
        cameras.plug(0, both_formats(yuyv_rates, jpeg_rates), card="HD Webcam")
        reader.open(**board)
        (line,) = reader.said
        assert line.startswith(f"Camera /dev/video0 (HD Webcam): {chosen}")

    def test_the_size_that_was_asked_for_counts_before_the_rate(self, cameras, reader):
        cameras.plug(0, [Mode(size=(32, 24), rates=(60,)), jpeg_mode([PICTURE], rates=(5,))])
        reader.open()
        assert "Motion JPEG, 64x48, 5 frames" in reader.said[0]

    def test_a_size_that_the_camera_lacks_gives_way_to_its_nearest(self, cameras, reader):
        cameras.plug(0, [Mode(size=size) for size in [(32, 24), (96, 64), (320, 240)]])
        reader.open(size=(100, 70))
        reader.next()
        assert reader.read("pixels").shape == (64, 96, 2)
        assert "96x64 (its nearest to 100x70)" in reader.said[0]

    @pytest.mark.parametrize(
        ("kind", "step", "rate"), [("stepwise", Fraction(1, 100), "33.33"), ("continuous", Fraction(1), "30")]
    )
    def test_ranges_of_sizes_and_intervals(self, cameras, reader, kind, step, rate):
        intervals = Fraction(1, 100), Fraction(1), step
        cameras.plug(0, [Mode(size=(16, 16), sizes_up_to=(640, 480, 8), interval_range=kind, rates=intervals)])
        reader.open(size=(100, 80), yuyv=20)
        reader.next()
        assert reader.read("pixels").shape == (80, 96, 2)
        assert reader.said[0].endswith(f", {rate} frames a second.")

    def test_a_driver_that_knows_no_rates(self, cameras, reader):
        cameras.plug(0, [Mode()], no_intervals=True)
        reader.open()
        assert reader.next() is not None
        assert reader.said[0].endswith("YUYV, 64x48, at its own rate.")

    @pytest.mark.parametrize(
        "fault", [{"stream_error": errno.ENOSPC}, {"stream_error": errno.EIO}, {"format_error": errno.EPIPE}]
    )
    def test_a_format_that_usb_or_the_camera_refuses_gives_way_to_the_other(self, cameras, reader, fault):
        cameras.plug(0, both_formats(**fault))
        reader.open()
        reader.next()
        assert reader.read("jpeg") == as_camera_jpeg(PICTURE)

    def test_jpegs_that_do_not_decode_give_way_to_yuyv(self, cameras, reader):
        undecodable = Mode("MJPG", pictures=[b"\xff\xd8" + bytes(50) + b"\xff\xd9"], rates=(120,))
        cameras.plug(0, [Mode(rates=(30,)), undecodable])
        reader.open()
        reader.next()
        assert reader.read("pixels").shape == (48, 64, 2)
        assert reader.said[1] == "The camera gives no whole frames in Motion JPEG."

    def test_a_format_that_gives_no_frames_gives_way_to_the_other(self, cameras, reader):
        cameras.plug(0, both_formats(silent=True), scripted=True)
        reader.open(seconds=0)
        with pytest.raises(BoardError, match="gives no frames"):
            reader.next()
        assert reader.said[1] == "The camera gives no whole frames in YUYV."
        assert "Motion JPEG" in reader.said[2]


def padded(rows, padding):
    """The bytes of some rows, each followed by `padding` bytes of white."""
    return np.pad(rows.reshape(len(rows), -1), ((0, 0), (0, padding)), constant_values=255).tobytes()


def bayer(pattern):
    """PICTURE as a mosaic whose first two rows begin as `pattern` says, such as BGGR."""
    mosaic = np.empty(PICTURE.shape[:2], np.uint8)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        mosaic[row::2, column::2] = PICTURE[row::2, column::2, "BGR".index(colour)]
    return mosaic


YUYV = as_yuyv(PICTURE)
LUMA = YUYV[..., 0]
CB = YUYV[::2, 0::2, 1]
CR = YUYV[::2, 1::2, 1]
# The planes of each format, as the kernel's documentation lays them out.
PLANES = {
    "YUYV": [YUYV],
    "UYVY": [YUYV[..., ::-1]],
    "YVYU": [YUYV.reshape(48, 32, 4)[..., [0, 3, 2, 1]]],
    "BGR3": [PICTURE],
    "RGB3": [PICTURE[..., ::-1]],
    "XR24": [np.dstack([PICTURE, LUMA])],
    "AR24": [np.dstack([PICTURE, LUMA])],
    "NV12": [LUMA, np.dstack([CB, CR])],
    "NV21": [LUMA, np.dstack([CR, CB])],
    "YU12": [LUMA, CB, CR],
    "YV12": [LUMA, CR, CB],
    "BA81": [bayer("BGGR")],
    "GBRG": [bayer("GBRG")],
    "GRBG": [bayer("GRBG")],
    "RGGB": [bayer("RGGB")],
}


class TestPixelFormats:
    @pytest.mark.parametrize("padding", [0, 16])
    @pytest.mark.parametrize("fourcc", PLANES)
    def test_each_format_gives_the_picture_with_or_without_padded_rows(self, scripted, reader, fourcc, padding):
        row_bytes = PLANES[fourcc][0][0].size
        data = b"".join(padded(plane, padding * plane[0].size // row_bytes) for plane in PLANES[fourcc])
        scripted(Mode(fourcc, pictures=[data], stride=row_bytes + padding)).capture(".")
        reader.next()
        assert quarters(reader.read("image")).astype(int) == pytest.approx(COLOURS, abs=2)

    @pytest.mark.parametrize(("fourcc", "plane"), [("GREY", LUMA), ("Y16 ", LUMA.astype("<u2") * 256 + 7)])
    def test_grey_comes_in_all_three_channels(self, scripted, reader, fourcc, plane):
        scripted(Mode(fourcc, pictures=[plane.tobytes()], stride=plane[0].nbytes)).capture(".")
        reader.next()
        assert np.array_equal(reader.read("image"), np.dstack([LUMA] * 3))

    def test_yuyv_comes_unconverted(self, scripted, reader):
        scripted(Mode(pictures=[padded(YUYV, 32)], stride=160)).capture(".")
        reader.next()
        assert np.array_equal(reader.read("pixels"), YUYV)

    def test_an_odd_width_of_yuyv_loses_its_last_column(self, scripted, reader):
        scripted(Mode(size=(63, 48))).capture(".")
        reader.next()
        assert reader.read("image").shape == (48, 62, 3)

    @pytest.mark.parametrize("padding", [b"", b"\0", bytes(5000), b"\xff" * 3, b"\0\xd9\0"], ids=len)
    def test_a_jpeg_comes_as_it_is_without_its_padding(self, scripted, reader, padding):
        jpeg = as_camera_jpeg(PICTURE)
        scripted(Mode("MJPG", pictures=[jpeg + padding])).capture(".")
        reader.next()
        assert reader.read("jpeg") == jpeg

    def test_a_jpeg_is_not_decoded_until_its_pixels_are_asked_for(self, scripted, reader):
        scripted(Mode("MJPG", pictures=[b"\xff\xd8 no picture \xff\xd9"])).capture(".")
        assert reader.next().number == 0
        with pytest.raises(BoardError, match="is a corrupt JPEG"):
            reader.read("pixels")

    def test_a_jpeg_with_no_tables_and_stray_bytes_decodes_in_silence(self, scripted, reader, capfd):
        jpeg = as_camera_jpeg(PICTURE, 95, restart_interval=4).replace(b"\xff\xd1", bytes(16) + b"\xff\xd1")
        cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert "extraneous bytes" in capfd.readouterr().err
        scripted(Mode("MJPG", pictures=[jpeg])).capture(".")
        reader.next()
        assert quarters(reader.read("pixels")).astype(int) == pytest.approx(COLOURS, abs=3)
        assert reader.said[1:] == []


class TestFailures:
    def test_with_no_camera_at_all(self, reader):
        with pytest.raises(BoardError, match=r"There is no camera\. Plug in a USB camera"):
            reader.open()

    def test_the_plain_name_means_the_first_node_that_is_a_camera(self, cameras, reader):
        cameras.plug(1, metadata=True)
        cameras.plug(2, [Mode()])
        cameras.plug(10, [Mode()], port="usb-2")
        reader.open()
        assert reader.said[0].startswith("Camera /dev/video2 ")

    @pytest.mark.parametrize(("name", "cause"), [("camera:1", "metadata node"), ("/dev/video7", "does not exist")])
    def test_a_node_that_is_no_camera_names_those_that_are(self, cameras, reader, name, cause):
        cameras.plug(0, [Mode()], card="Front")
        cameras.plug(1, card="Front", metadata=True)
        cameras.plug(2, [Mode()], card="Back", port="usb-2")
        with pytest.raises(BoardError, match=rf"{cause}\. Use /dev/video0 \(Front\) or /dev/video2 \(Back\)\.$"):
            reader.open(name)

    @pytest.mark.parametrize("name", ["camera", "camera:0"])
    def test_a_forbidden_camera(self, cameras, reader, name):
        cameras.plug(0, [Mode()], open_error=errno.EACCES)
        with pytest.raises(BoardError, match=r"may not open /dev/video0\. Run `sudo usermod -a -G video"):
            reader.open(name)

    def test_a_camera_that_another_program_has(self, cameras, reader):
        node = cameras.plug(0, [Mode()])
        with (node.folder / "memory").open("w") as memory:
            fcntl.flock(memory, fcntl.LOCK_EX)
            with pytest.raises(BoardError, match=r"/dev/video0 is in use\. Stop the program"):
                reader.open()

    @pytest.mark.parametrize(
        ("mode", "quirks", "message"),
        [
            (Mode(stream_error=errno.ENOSPC), {}, "USB has no bandwidth left .* smaller --camera-size"),
            (Mode(), {"most_buffers": 0}, "no memory for the frames"),
            (Mode(format_error=errno.EIO), {}, r"fails \(Input/output error\)\. Check its cable"),
            (Mode("H264"), {}, "gives only H264, which cannot be read"),
            (Mode(size=(8000, 6000)), {}, "is 8000x6000, and the board's limit is 25,000,000 pixels"),
        ],
    )
    def test_a_camera_that_cannot_start_is_named_and_left_free(self, cameras, reader, mode, quirks, message):
        node = cameras.plug(0, [mode], **quirks)
        with pytest.raises(BoardError, match=message):
            reader.open()
        assert not is_in_use(node)

    @pytest.mark.parametrize(("frames", "message"), [("", "gives no frames"), ("es", "gives only damaged frames")])
    def test_a_camera_that_gives_no_whole_frame(self, cameras, reader, frames, message):
        node = cameras.plug(0, [Mode()], scripted=True)
        reader.open(seconds=MOMENT)
        node.capture(frames)
        with pytest.raises(BoardError, match=message):
            reader.next()

    def test_a_queue_that_breaks_is_started_again(self, scripted, reader):
        node = scripted()
        node.capture("x")
        reader.ask("next")
        reader.wait_until_said("YUYV", times=2)
        node.capture(".")
        assert reader.answer().number == 0
        assert reader.said[1] == "The camera at /dev/video0 stopped (Input/output error). Waiting for it."

    def test_a_queue_that_keeps_breaking_ends_the_run(self, scripted, reader):
        node = scripted()
        reader.ask("next")
        for starts in range(1, 6):
            reader.wait_until_said("YUYV", starts)
            node.capture("x")
        with pytest.raises(BoardError, match=r"fails \(Input/output error\)"):
            reader.answer()


FAST = Mode(rates=(200,))


@pytest.fixture
def unplug(reader):
    """A function that unplugs some nodes and asks for a frame, and returns once the reader is waiting for a camera."""

    def unplugged(*nodes):
        losses = sum("Waiting" in line for line in reader.said)
        for node in nodes:
            node.unplug()
        reader.ask("next")
        reader.wait_until_said("Waiting", losses + 1)

    return unplugged


class TestUnplugging:
    def test_a_camera_returns_under_another_number_and_in_another_mode(self, cameras, reader, unplug):
        node = cameras.plug(0, [FAST])
        reader.open("camera:0")
        before = reader.next()
        unplug(node)
        assert not is_in_use(node)  # or the kernel would keep its number
        cameras.plug(0, metadata=True)
        cameras.plug(3, [jpeg_mode([PICTURE])])
        after = reader.answer()
        assert after.number > before.number
        assert after.time > before.time
        assert reader.said[1:] == [
            "The camera at /dev/video0 stopped (No such device). Waiting for it.",
            "Camera /dev/video3 (Webcam): Motion JPEG, 64x48, 30 frames a second.",
        ]

    def test_a_camera_is_unplugged_during_a_wait(self, scripted, cameras, reader):
        node = scripted()
        reader.ask("next")
        time.sleep(MOMENT)
        node.unplug()
        cameras.plug(0, [FAST])
        assert reader.answer() is not None

    def test_only_the_same_camera_is_taken_even_on_another_port(self, cameras, reader, unplug):
        node = cameras.plug(0, [FAST], port="usb-1")
        cameras.plug(1, [FAST], port="usb-2")  # one of the same model, all along
        reader.open()
        unplug(node)
        cameras.plug(0, [FAST], port="usb-1", card="Another model")
        has_taken_another = reader.has_answered(MOMENT)
        cameras.plug(5, [FAST], port="usb-3")
        reader.answer()
        assert not has_taken_another
        assert reader.said[-1].startswith("Camera /dev/video5 ")

    def test_two_of_one_model_on_a_hub_that_return_in_the_other_order(self, cameras, reader, unplug):
        nodes = [cameras.plug(0, [FAST], port="usb-1.1"), cameras.plug(1, [FAST], port="usb-1.2")]
        reader.open()
        unplug(*nodes)
        cameras.plug(0, [FAST], port="usb-1.2")
        time.sleep(MOMENT)
        cameras.plug(1, [FAST], port="usb-1.1")
        reader.answer()
        assert reader.said[-1].startswith("Camera /dev/video1 ")

    def test_the_second_camera_of_one_device_is_the_second_again(self, cameras, reader, unplug):
        nodes = [cameras.plug(0, [FAST]), cameras.plug(2, [FAST])]
        reader.open("camera:2")
        unplug(*nodes)
        cameras.plug(2, [FAST])
        time.sleep(MOMENT)
        cameras.plug(4, [FAST])
        reader.answer()
        assert reader.said[-1].startswith("Camera /dev/video4 ")

    def test_a_camera_that_returns_forbidden_is_named_once_and_waited_for(self, cameras, reader, unplug):
        node = cameras.plug(0, [FAST])
        cameras.plug(7, [FAST], open_error=errno.EACCES)
        reader.open()
        unplug(node)
        cameras.plug(0, [FAST], open_error=errno.EACCES)
        reader.wait_until_said("may not open /dev/video0")
        time.sleep(MOMENT)
        cameras.plug(0, [FAST])
        assert reader.answer() is not None
        assert sum("may not open" in line for line in reader.said) == 1

    def test_a_camera_that_returns_and_cannot_start_ends_the_run(self, cameras, reader, unplug):
        node = cameras.plug(0, [FAST])
        reader.open(seconds=MOMENT)
        unplug(node)
        cameras.plug(0, [Mode(stream_error=errno.ENOSPC)])
        with pytest.raises(BoardError, match="no bandwidth"):
            reader.answer()


class TestClosing:
    def test_closing_from_another_thread_ends_a_wait_and_frees_the_camera(self, scripted, reader):
        node = scripted()
        assert is_in_use(node)
        reader.call("close_after", MOMENT)
        assert reader.next() is None
        reader.call("close")  # which waits for the other thread's
        assert not is_in_use(node)

    def test_an_unplugged_camera_is_waited_for_without_limit_until_the_source_is_closed(self, cameras, reader):
        node = cameras.plug(0, [FAST])
        reader.open(seconds=0)
        node.unplug()
        reader.call("close_after", 3 * MOMENT)
        assert reader.next() is None

    def test_no_descriptor_is_left_open(self, cameras, reader, unplug):
        reader.call("close")  # once that is answered, the process has started
        before = os.listdir(f"/proc/{reader.process.pid}/fd")
        node = cameras.plug(0, both_formats(stream_error=errno.ENOSPC))
        reader.open()
        unplug(node)
        cameras.plug(1, [FAST])
        reader.answer()
        reader.call("close")
        assert os.listdir(f"/proc/{reader.process.pid}/fd") == before
