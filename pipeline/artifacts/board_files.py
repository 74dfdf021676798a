"""The ELF and the package in an output folder: their names, and what is known against them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.settings import Settings

APP_LOG = "app.log"  # in rehearsal/


def elf_name(settings: Settings) -> str:
    """The file name under which the board's library looks for the kernel of name=."""
    return f"dpu_{settings.name}.elf"


def package_manifest(out: Path) -> dict[str, Any]:
    """Read the manifest of the package in an output folder."""
    return read_json(out / "package/manifest.json", Quantization.NEWEST)


def require_elf(manifest: Mapping[str, Any], out: Path) -> None:
    """Refuse a package whose manifest lists no ELF, as when dnnc was asked for and is not here."""
    name = f"dpu_{manifest['kernel']}.elf"
    if name not in manifest["files"]:
        raise UserError(
            f"the package has no {name}, so it could not run. "
            f"Remove compiler=dnnc, or see {out / 'compile/README.txt'} and add elf=."
        )


def warn_of_faulty_elf(settings: Settings) -> None:
    """Warn of any doubt that `compile` had about the ELF. At a certain fault, it has stopped or warned itself."""
    compilation = Compilation.read(settings.out)
    if compilation.fault and not compilation.is_wrong:
        warn(compilation.fault)
