"""`selftest`: compare the DPU's outputs with the simulator's."""

from argparse import Namespace

from ..device.selftest import run_selftest
from ..package import Package


def selftest(package: Package, options: Namespace) -> None:
    """Run the self-test with the command line's bitstream. A failure leaves a bug report at --report."""
    run_selftest(package, options.bitstream, options.report)
