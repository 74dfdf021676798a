"""One image file as a source."""

import os
from typing import Container, Iterator

from ..errors import BadImage, BoardError
from ..flow import Frame, Source
from .file_names import as_text
from .image_files import read_image


class ImageSource(Source):
    """A single frame, named after its file. Every run does it again."""

    def __init__(self, path: str) -> None:
        super().__init__(as_text(os.path.abspath(path)))
        self._path = path

    def frames(self, done: Container[str]) -> Iterator[Frame]:
        """The image as frame 0, at time 0. With no other frame to go on to, an unreadable file is a BoardError."""
        try:
            image = read_image(self._path, as_text(self._path))
        except BadImage as error:
            raise BoardError("{}. Give a whole JPEG or PNG file, scaled down if need be.".format(error)) from None
        yield Frame(as_text(os.path.basename(self._path)), 0, 0.0, image)

    def remaining(self, done: Container[str]) -> int:
        """Always 1."""
        return 1
