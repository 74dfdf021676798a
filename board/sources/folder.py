"""A folder of image files as a source."""

import os
from typing import Container, Iterator, Optional, Union

from ..errors import BadImage, BoardError
from ..flow import FileStamp, Frame, Source, Unreadable
from .file_names import as_text, path_in, stamp_of
from .image_files import read_image
from .listing import find_files, natural_key
from .video_reader import DEFAULT_RATE


class FolderSource(Source):
    """The images in a folder at any depth, in natural sort order, each named by its path in the folder.

    Their times are those of a video that shows them at DEFAULT_RATE.
    """

    def __init__(self, folder: str) -> None:
        super().__init__(as_text(os.path.abspath(folder)))
        self._folder = folder
        self._names = [as_text(path) for path in sorted(find_files(folder), key=natural_key)]
        if not self._names:
            raise BoardError("{} holds no images. Give a folder of JPEG or PNG files.".format(folder))

    def frames(self, done: Container[str]) -> Iterator[Union[Frame, Unreadable]]:
        """The images whose names are not in `done`."""
        return (self._read(name, number) for number, name in enumerate(self._names) if name not in done)

    def remaining(self, done: Container[str]) -> int:
        """How many of the folder's images are not named in `done`."""
        return len([name for name in self._names if name not in done])

    def stamp(self, name: str) -> FileStamp:
        """The size and the time of change of the named image's file."""
        return stamp_of(path_in(self._folder, name))

    def can_skip(self, name: str, stamp: Optional[FileStamp]) -> bool:
        """Whether the named image's file still has that stamp."""
        return stamp == self.stamp(name)

    def _read(self, name: str, number: int) -> Union[Frame, Unreadable]:
        path = path_in(self._folder, name)
        try:
            return Frame(name, number, number / DEFAULT_RATE, read_image(path, as_text(path)))
        except BadImage as error:
            return Unreadable(name, str(error))
