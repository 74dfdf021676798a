"""A seeded sample of readable images."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from yolo2dpu.board.sources.video_reader import VideoReader
from yolo2dpu.common.console import track_each
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.datasets.images import Examined, Photo, examine, save_png
from yolo2dpu.datasets.listing import is_video

T = TypeVar("T")
_NAMED = 20  # of the images that cannot be read


def shuffled(items: Sequence[T], seed: int) -> list[T]:
    """A longer sample starts with the shorter one, so raising the count fetches only what is new."""
    return random.Random(seed).sample(items, len(items))


class Sample(NamedTuple):
    photos: list[Photo]
    skipped: list[Path]
    notes: list[str]


def readable(paths: Sequence[str | Path], count: int, source: object) -> Sample:
    """The first `count` images that decode, and the files that were passed over on the way."""
    photos, skipped, reasons, flat = list[Photo](), list[Path](), [], []
    while (start := len(photos) + len(skipped)) < len(paths) and len(photos) < count:
        wanted = list(map(Path, paths[start : start + count - len(photos)]))
        for part in track_each(slices(len(wanted), 32), "reading images"):
            for path, result in zip(wanted[part], parallel_map(examine, wanted[part]), strict=True):
                if isinstance(result, Examined):
                    photos.append(result.photo)
                    flat += [path] * result.is_flat
                else:
                    reasons.append(f"{result}. It is passed over.")
                    skipped.append(path)
    if not photos:
        raise UserError(f"none of the images in {source} can be read: {reasons[0].removesuffix(' It is passed over.')}")
    notes = reasons[:_NAMED] + [f"{len(reasons) - _NAMED} more images are passed over."] * (len(reasons) > _NAMED)
    if len(flat) > len(photos) / 10:
        notes.append(
            f"{len(flat)} of {len(photos)} images are blank or almost flat in 8 bits, such as {flat[0]}. "
            "If they are 16-bit pictures of a narrow range, scale them to 8 bits as was done for training."
        )
    return Sample(photos, skipped, notes)


def with_videos_as_frames(paths: Sequence[str], count: int, folder: Path) -> tuple[list[str], list[str]]:
    """Replace videos by `count` evenly spaced frames in all, saved under `folder`. Also returns notes on damage."""
    videos = [path for path in paths if is_video(path)][:count]
    pictures, notes = [path for path in paths if not is_video(path)], []
    for number, video in enumerate(videos, 1):
        frames, loss = _save_frames(video, -(-count // len(videos)), folder / f"video{number}")
        pictures += map(str, frames)
        if loss:
            notes.append(loss)
    return pictures, notes


def _save_frames(video: str, count: int, folder: Path) -> tuple[list[Path], str | None]:
    # Containers misreport their length and seek inexactly, so the frames are counted, then read in order.
    reader = VideoReader(video)
    numbers = list(reader.frame_numbers())
    if not numbers:
        raise UserError(f"{video} is corrupt, or in a format that OpenCV cannot play. Convert it to MP4.")
    loss = reader.loss()
    wanted = {numbers[(2 * index + 1) * len(numbers) // (2 * count)] for index in range(count)}
    reader, saved = VideoReader(video), []
    for _, number in zip(track_each(numbers, "reading video"), reader.frame_numbers(), strict=False):
        if number in wanted and (frame := reader.picture()) is not None:
            saved.append(save_png(folder / f"frame{number:06}.png", frame))
    return saved, loss
