"""What the schemas are built from."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json

Size = tuple[int, int]  # width and height
_LARGEST_COUNT = 1 << 48  # so that arithmetic on a count from a user's file stays within a float
Count = Annotated[int, Field(ge=0, le=_LARGEST_COUNT)]
PositiveCount = Annotated[int, Field(gt=0, le=_LARGEST_COUNT)]
ModelJson = dict[str, Any]  # the content of model.json
DetectionsJson = list[dict[str, Any]]  # one picture's boxes, as `Detections.as_json` gives them


class Part(BaseModel):
    """A JSON object with checked fields. Its validator is built on first use, which keeps imports quick."""

    model_config = ConfigDict(defer_build=True)


class Stored(Part):
    """A whole JSON file of an output folder."""

    FILE: ClassVar[str]  # its path in the output folder
    NEWEST: ClassVar[int] = 1  # the highest version of the file that can be read

    @classmethod
    def read(cls, folder: Path, name: str | None = None) -> Self:
        """Read and check the file in `folder`, under its usual name unless `name` gives another."""
        path = folder / (name or cls.FILE)
        try:
            return cls.model_validate(read_json(path, cls.NEWEST))
        except ValidationError:
            raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None

    def write(self, folder: Path, name: str | None = None) -> None:
        """Write the fields that were set into `folder`, under the usual name unless `name` gives another."""
        write_json(folder / (name or self.FILE), self.model_dump(exclude_unset=True))
