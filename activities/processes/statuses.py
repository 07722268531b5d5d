"""What a program's exit status means, in words."""

import signal

from .launcher import signal_name

_BY_A_SHELL = 128
"""A shell adds it to the number of the signal that killed a command."""
_CRASH = "a crash in native code"
_CAUSES: dict[int, str] = {
    signal.SIGHUP: "its terminal or connection closed",
    signal.SIGINT: "it was interrupted",
    signal.SIGQUIT: "it was told to quit",
    signal.SIGILL: "it was built for another kind of processor, or crashed",
    signal.SIGTRAP: _CRASH,
    signal.SIGABRT: "it aborted itself, as on a failed assertion or allocation",
    signal.SIGBUS: f"{_CRASH}, or a mapped file was cut short",
    signal.SIGFPE: "a division by zero in native code",
    signal.SIGKILL: "most often the machine or its container ran out of memory",
    signal.SIGSEGV: f"{_CRASH}, or a stack overflow",
    signal.SIGPIPE: "it wrote to a pipe whose reader had ended, as `head` does early",
    signal.SIGALRM: "a timer that it had set ran out",
    signal.SIGTERM: "something told it to stop",
    signal.SIGXCPU: "it passed its limit of processor time",
    signal.SIGXFSZ: "it passed the limit on a file's size",
    signal.SIGSYS: "it made a system call that is not allowed",
}


def killed_by(code: int) -> str:
    """For an exit code below zero."""
    cause = _CAUSES.get(-code)
    return f"was killed by {signal_name(code)}{f' ({cause})' if cause else ''}"


def exit_code_explained(code: int) -> str:
    """A program may also choose such a code itself, hence the "usually"."""
    if code - _BY_A_SHELL not in _CAUSES:
        return f"exit code {code}"
    return f"exit code {code}, which usually means that a command {killed_by(_BY_A_SHELL - code)}"
