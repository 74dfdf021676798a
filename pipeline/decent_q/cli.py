"""The entry point of `decent_q`, and its two short commands. Each command imports only what it needs."""

import signal
import sys
from argparse import Namespace
from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.common.spelling import spelling_settings
from yolo2dpu.pipeline.decent_q.flags import as_flag, check_flags, parser
from yolo2dpu.pipeline.decent_q.publishing import publishing
from yolo2dpu.pipeline.engine.failures import plain_errors

_FAILED = 1
_INTERRUPTED = 128 + signal.SIGINT  # as a shell reports it


def main() -> int:
    """Run the command in sys.argv, and return the exit status. A failure prints its message on stderr."""
    flags = parser().parse_args()
    commands = {"quantize": _quantize, "inspect": _inspect, "dump": _dump}
    reuse_freed_memory()
    try:
        with spelling_settings(as_flag), plain_errors():
            check_flags(flags)
            commands[flags.command](flags)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _quantize(flags: Namespace) -> None:
    """Run `quantize`, whose module is slow to import."""
    from yolo2dpu.pipeline.decent_q.quantize import quantize

    quantize(flags)


def _inspect(flags: Namespace) -> None:
    """Print a frozen graph's op types, and its likely inputs and outputs."""
    from yolo2dpu.network.formats.tensorflow.summary import summarize_graph_def

    say("\n".join(summarize_graph_def(flags.input_frozen_graph).lines()))


def _dump(flags: Namespace) -> None:
    """Run a quantize_eval_model.pb on the batches of --input_fn, and write its tensors into --output_dir."""
    from yolo2dpu.network.formats.tensorflow.dump import dump_tensors
    from yolo2dpu.pipeline.decent_q.input_fn import InputFunction

    feeds = map(InputFunction(flags.input_fn).feed, range(flags.max_dump_batches))
    say(f"INFO: Start Dumping for {flags.max_dump_batches} batches")
    with publishing(Path(flags.output_dir)) as folder:
        dump_tensors(
            flags.input_frozen_graph,
            feeds,
            folder,
            flags.dump_float,
            lambda text: say(f"INFO: {text}"),
            flags.max_dump_batches,
        )
    say(f"INFO: Dump results are saved in {flags.output_dir}.")
