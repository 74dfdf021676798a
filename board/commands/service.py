"""The process that keeps run.py running from boot: it starts it again when it dies, stops it, and keeps its log.

boot.py copies this file out of the package, and the init script runs that copy. So it imports only the standard
library, takes little memory, and works with whichever package is deployed or rolled back to.
"""

import ctypes
import fcntl
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, Dict, List, Optional

COMMAND_VARIABLE = "YOLO2DPU_COMMAND"  # what to run. It is no argument, so that `pkill -f run.py` spares this process
AT_BOOT_VARIABLE = "YOLO2DPU_AT_BOOT"  # set for the command
STATUS_SUFFIX = ".status"  # after the pid file's name, for the file that has the command's last exit status
STOPPED = 128 + signal.SIGINT  # our own exit status after a request to stop, however the command ended
CLOSING_SECONDS = 20  # from the request to stop until the command is killed

_FIRST_DELAY = 1  # seconds before a restart. They double with each short run
_LONGEST_DELAY = 60
_STEADY_SECONDS = 60  # after a run this long, the delay is the first one again
_LEFTOVER_SECONDS = 6  # the DPU's process finishes its run first, and the driver's timeout is 5 s
_POLL_SECONDS = 0.05
_LOG_LINES = 2000  # in each of the log's two files
_LINE_BYTES = 1000  # a longer line is broken
_READ_BYTES = 1 << 16
_SIGNALLED = 128  # plus a signal's number, as a shell reports it
_NOT_RUNNING = 3  # the status that the Linux Standard Base gives for that
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STDIN, _STDOUT, _STDERR = range(3)


class Log:
    """The last few thousand lines of some output, in a file and its .old, which only their owner can read.

    The tutorial's image keeps /var/log in memory.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._unfinished = b""
        for earlier in path, path + ".old":
            with suppress(FileNotFoundError):
                os.remove(earlier)
        self._begin_file()

    def write(self, data: bytes) -> None:
        """Add output. A line is written once it has ended, and is lost if there is no room for it."""
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        if len(self._unfinished) > _LINE_BYTES:
            lines.append(self._unfinished)
            self._unfinished = b""
        for line in lines:
            for start in range(0, len(line) or 1, _LINE_BYTES):
                with suppress(OSError):
                    self._write_line(line[start : start + _LINE_BYTES])

    def _write_line(self, line: bytes) -> None:
        """Append a line to the file, which first becomes the .old one if it is full."""
        if self._lines == _LOG_LINES:
            full = self._file
            with suppress(FileNotFoundError):
                os.replace(self._path, self._path + ".old")
            self._begin_file()
            os.close(full)
        self._lines += 1
        os.write(self._file, line + b"\n")

    def _begin_file(self) -> None:
        """Open an empty file under the log's name."""
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        self._lines = 0


class Service:
    """Runs a command in a folder until the command ends well, or until a signal asks this process to stop.

    With a `log`, all that this process and the command print goes there.
    """

    def __init__(self, command: List[str], folder: str, status_path: str, log: Optional[Log]) -> None:
        self._command = command
        self._folder = folder
        self._status_path = status_path
        self._log = log
        self._is_stopping = False
        self._output = -1
        if log:
            self._output, writing_end = os.pipe()
            os.dup2(writing_end, _STDOUT)
            os.dup2(writing_end, _STDERR)
        self._wakeups, waking_end = os.pipe()
        os.set_blocking(waking_end, False)
        signal.set_wakeup_fd(waking_end)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # only to wake `_wait`
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, self._ask_to_stop)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that the command's orphans become our children, and can be found

    def run(self) -> int:
        """Run the command again and again, with exponential back-off, and return its last exit status or STOPPED."""
        delay = _FIRST_DELAY
        status = 0
        while not self._is_stopping and os.path.isdir(self._folder):
            started = time.monotonic()
            status = self._run_once()
            if status == 0 or self._is_stopping:
                break
            if time.monotonic() - started > _STEADY_SECONDS:
                delay = _FIRST_DELAY
            self._say("{}. It starts again in {} s.".format(_ending_in_words(status), delay))
            self._record(status)
            self._pause(delay)
            delay = min(2 * delay, _LONGEST_DELAY)
        if self._is_stopping:
            return STOPPED
        self._record(status)
        return status if status >= 0 else _SIGNALLED - status

    def _run_once(self) -> int:
        """Run the command until it and all that it started have ended. Returns its status, or minus its signal."""
        try:
            child = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=dict(os.environ, **{AT_BOOT_VARIABLE: "1"}),
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # so that a terminal's Ctrl-C reaches it only through us
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )
        except OSError as error:  # as when memory has run out
            self._say("run.py could not be started: {}".format(error))
            return 1
        while not (self._is_stopping or _has_ended(child)):
            self._wait(None)
        if not _has_ended(child):
            self._stop(child)
        self._end_leftovers()
        return int(child.returncode)

    def _stop(self, child: "subprocess.Popen[bytes]") -> None:
        """Ask the command to end, and kill it if it has not after CLOSING_SECONDS."""
        child.terminate()
        deadline = time.monotonic() + CLOSING_SECONDS
        while not _has_ended(child) and time.monotonic() < deadline:
            self._wait(_POLL_SECONDS)
        if not _has_ended(child):
            self._say("run.py had not ended {} s after it was asked to, so it is killed.".format(CLOSING_SECONDS))
            child.kill()
            child.wait()

    def _end_leftovers(self) -> None:
        """End the processes that the command has left, by request and then by force, and log their last output."""
        _signal_descendants(signal.SIGTERM)
        deadline = time.monotonic() + _LEFTOVER_SECONDS
        while _has_children() and time.monotonic() < deadline + _LEFTOVER_SECONDS:  # a driver may never let one die
            if time.monotonic() > deadline:
                _signal_descendants(signal.SIGKILL)
            self._wait(_POLL_SECONDS)
        self._wait(0)

    def _pause(self, seconds: float) -> None:
        """Let `seconds` pass, or fewer if this process is asked to stop."""
        deadline = time.monotonic() + seconds
        while not self._is_stopping and time.monotonic() < deadline:
            self._wait(max(deadline - time.monotonic(), 0))

    def _wait(self, seconds: Optional[float]) -> None:
        """Wait for a signal or for output, for at most `seconds` unless that is None. Output goes to the log."""
        watched = [self._wakeups, self._output] if self._log else [self._wakeups]
        # Not select(): in Python 3.5 it calls all descriptors ready if a signal is handled as its time runs out.
        poller = select.poll()
        for descriptor in watched:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(None if seconds is None else 1000 * seconds):
            data = os.read(descriptor, _READ_BYTES)
            if self._log and descriptor == self._output:
                self._log.write(data)

    def _say(self, text: str) -> None:
        """Add a line of our own to the log, or else to stderr."""
        line = os.fsencode(text + "\n")
        if self._log:
            self._log.write(line)
        else:
            with suppress(OSError):
                os.write(_STDERR, line)

    def _record(self, status: int) -> None:
        """Write the command's exit status where `install` looks for it."""
        with suppress(OSError), open(self._status_path, "w") as file:
            print(status, file=file)

    def _ask_to_stop(self, *_: Any) -> None:
        """Handle a signal by noting that the command is to be stopped."""
        self._is_stopping = True


def _ending_in_words(status: int) -> str:
    """How run.py failed, from its exit status or minus its signal."""
    if status == -signal.SIGKILL:
        return "run.py was killed, perhaps because memory ran out"
    if status < 0:
        return "run.py was ended by signal {}".format(-status)
    return "run.py ended with status {}".format(status)


def _prctl(option: int, value: int) -> None:
    """Set one of Linux's options for this process."""
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _has_ended(child: "subprocess.Popen[bytes]") -> bool:
    """Whether `child` has ended. Orphans that have are reaped on the way, so that they do not pile up."""
    while child.poll() is None:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return False
        if ended.si_pid != child.pid:
            os.waitpid(ended.si_pid, 0)
    return True


def _has_children() -> bool:
    """Whether any child of this process is still running, once those that have ended are reaped."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _signal_descendants(number: int) -> None:
    """Send a signal to every process that descends from this one."""
    children = {}  # type: Dict[int, List[int]]
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open("/proc/{}/stat".format(name), "rb") as file:
            after_command = file.read().rpartition(b")")[2]
            children.setdefault(int(after_command.split()[1]), []).append(int(name))
    waiting = children.pop(os.getpid(), [])
    while waiting:
        pid = waiting.pop()
        waiting += children.pop(pid, [])
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _running_pid(pid_file: int) -> Optional[int]:
    """The id of the service that holds the lock on an open pid file. With None, this process now holds the lock."""
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(pid_file, 0)
            return None
        with suppress(ValueError):
            return int(os.pread(pid_file, _READ_BYTES, 0))
        time.sleep(_POLL_SECONDS)  # it has the lock, and is about to write its id


def _stop_service(pid_file: int) -> bool:
    """Stop the service and wait until it has ended. Returns whether it was running. This process then has the lock."""
    asked = None
    while True:
        pid = _running_pid(pid_file)
        if pid is None:
            return asked is not None
        if pid != asked:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            asked = pid
        time.sleep(_POLL_SECONDS)


def _leave_the_terminal() -> None:
    """Go on in a child with a session of its own and no standard streams, while the parent exits."""
    if os.fork():
        os._exit(0)
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in _STDIN, _STDOUT, _STDERR:
        os.dup2(nothing, descriptor)


def main(action: str, folder: str, pid_path: str, log_path: str) -> None:
    """Do what the init script was asked to. `stop` fails if the service was not running."""
    if action not in ("start", "stop", "restart", "status", "run"):
        sys.exit("Give start, stop, restart, status, or run to see its output here.")
    try:
        pid_file = os.open(pid_path, os.O_RDWR | os.O_CREAT, 0o644)
    except PermissionError:
        sys.exit("error: only root can do that. Use sudo.")
    if action == "status":
        is_running = _running_pid(pid_file) is not None
        print("It is running." if is_running else "It is not running.")
        sys.exit(0 if is_running else _NOT_RUNNING)
    if action == "start" and _running_pid(pid_file) is not None:
        sys.exit(0)
    was_running = _stop_service(pid_file)
    if action == "stop":
        sys.exit(0 if was_running else "It is not running.")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGHUP])  # until `Service` handles them
    log = None
    if action != "run":
        log = Log(log_path)
        _leave_the_terminal()
    os.write(pid_file, "{}\n".format(os.getpid()).encode())
    command = shlex.split(os.environ.pop(COMMAND_VARIABLE))
    sys.exit(Service(command, folder, pid_path + STATUS_SUFFIX, log).run())


if __name__ == "__main__":
    main(*sys.argv[1:])
