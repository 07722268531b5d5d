"""Process 1 of a sandbox. It starts the program, reports to the worker, and takes all the others with it as it ends.

It runs under `python -I -S`, with none of the program's variables. Every confined command waits for it to start, so
it imports only modules that are written in C: `socket` and `signal` alone would double its time.

`bubblewrap.py` sends it this code, and calls `main`.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_DUMPABLE = 4
_EVERY_PROCESS = -1


def _refuse_tracing() -> None:
    """The program is of the same user, and could otherwise take this process over and so outlive its step."""
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[attr-defined, arg-type, unused-ignore]
    if _ctypes.call_function(prctl, (_PR_SET_DUMPABLE, 0, 0, 0, 0)):  # type: ignore[attr-defined, unused-ignore]
        raise ValueError("its sandbox cannot be guarded against tracing")


def _check_mounts(identities: list[tuple[bytes, int, int]]) -> None:
    """bubblewrap follows links, and another step may have put one on a path since the worker looked at it."""
    for path, device, inode in identities:
        found = posix.stat(path)
        if (found.st_dev, found.st_ino) != (device, inode):
            raise ValueError(f"{path.decode(errors='replace')} was replaced while its sandbox was being made")


def _hand_over_listener(worker: _socket.socket, port: int) -> None:
    """The worker accepts on a socket of the sandbox's own network, so nothing has to relay."""
    listener = _socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(_socket.SOMAXCONN)
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    worker.sendmsg([marshal.dumps(("listening", port))], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    listener.close()


def _spawn(argv: list[bytes], environment: dict[bytes, bytes], streams: list[int], kept: list[int]) -> int:
    for descriptor in map(int, posix.listdir("/proc/self/fd")):
        try:  # noqa: SIM105 (contextlib is slow to import)
            posix.set_inheritable(descriptor, descriptor in kept)
        except OSError:
            pass
    posix.putenv(b"PATH", environment[b"PATH"])
    return posix.posix_spawnp(
        argv[0],
        argv,
        environment,
        file_actions=[(posix.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)],
        # In bubblewrap's own group, `kill 0` would reach out of the sandbox. conda's Python has no `setsid` here.
        setpgroup=0,
        # Python ignores these, and the program would inherit that.
        setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ),
    )


def _obey(worker: _socket.socket) -> None:
    """A message asks for a stop. The socket's end is the worker's death, whichever of its threads started this."""
    try:
        while worker.recv(16):
            try:
                posix.kill(_EVERY_PROCESS, _signal.SIGTERM)
                # A stopped process handles no signal until it goes on.
                posix.kill(_EVERY_PROCESS, _signal.SIGCONT)
            except ProcessLookupError:
                pass
    finally:
        posix._exit(1)


def main(request: "dict[str, Any]") -> None:
    # With no handler, process 1 gets no signal from inside.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    worker = _socket.socket(fileno=request["worker"])
    _refuse_tracing()
    try:
        _check_mounts(request["identities"])
        for port in request["ports"]:
            _hand_over_listener(worker, port)
        posix.chdir(request["cwd"])
        program = _spawn(request["argv"], request["environment"], request["streams"], request["kept"])
    except OSError as error:
        worker.send(marshal.dumps(("failed", (error.errno, error.strerror, error.filename))))
        return
    except ValueError as error:
        worker.send(marshal.dumps(("failed", str(error))))
        return
    for descriptor in {*request["streams"], *request["kept"]}:
        posix.close(descriptor)
    worker.send(marshal.dumps(("started", None)))
    _thread.start_new_thread(_obey, (worker,))
    try:
        while True:
            child, status = posix.wait()
            if child == program:
                worker.send(marshal.dumps(("ended", posix.waitstatus_to_exitcode(status))))
    except ChildProcessError:
        worker.send(marshal.dumps(("empty", None)))
    posix._exit(0)
