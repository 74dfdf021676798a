"""The boot service's waiting, under the board's Python."""

from support import ROOT, run
from support.board import PYTHON

# The first alarm is handled until the wait's time has run out. The second would end a process that blocks in a read.
LATE_SIGNAL = """
import signal, time
from service import Log, Service

def handle_slowly(*_):
    time.sleep(0.4)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(30)

service = Service([], ".", "status", Log("log"))
signal.signal(signal.SIGALRM, handle_slowly)
signal.setitimer(signal.ITIMER_REAL, 0.1)
service._pause(0.3)
"""


def test_a_signal_at_the_end_of_a_wait_does_not_block_the_service():
    run([PYTHON, "-B", "-c", LATE_SIGNAL], env={"PYTHONPATH": str(ROOT / "board/commands")})
