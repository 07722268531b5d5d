"""A program that puts itself under Linux's Landlock, and then becomes the command that it was given.

It runs under `python -I -S`, since its HOME and its folder may be an agent's, and imports nothing of Stepwell's.
Its arguments are a `sandbox.Sandbox` as JSON, the folder that holds landlockpy, and the command.
"""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_CAPABILITY_VERSION_3 = 0x20080522
_CANNOT_RUN = 126


def _around(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """The path, less what is hidden below it. Landlock can only grant, so that takes a rule for each neighbour."""
    # A rule would be for the link's target.
    if path.is_symlink():
        return
    if not (below := [one for one in hidden if path in one.parents]):
        yield path
        return
    children = {path / one.relative_to(path).parts[0] for one in below}
    with suppress(OSError):
        children.update(path.iterdir())
    for child in children.difference(below):
        with suppress(PermissionError):
            yield from _around(child, below)


def _confine(sandbox: dict[str, Any]) -> None:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope, fs_for_abi
    from landlockpy.flags import LATEST_ABI

    read, write = AccessFS.READ_FILE | AccessFS.EXECUTE, fs_for_abi(LATEST_ABI)
    of_a_file = read | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV | AccessFS.RESOLVE_UNIX
    hidden = [Path(path) for path in sandbox["hidden"]]
    with Ruleset(handled_net=AccessNet.CONNECT_TCP, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        # Programs list the folders above their own, and a right to list one reaches all below it.
        rules.allow_path("/", AccessFS.READ_DIR)
        for paths, rights in ((["/", *sandbox["readable"]], read), (sandbox["writable"], write)):
            for path in (part for whole in paths for part in _around(Path(whole), hidden)):
                with suppress(OSError):
                    rules.allow_path(path, rights if path.is_dir() else rights & of_a_file)
        if sandbox["closed_ports"] is not None and rules.handled_net:
            for port in set(range(1, 2**16)).difference(sandbox["closed_ports"]):
                rules.allow_port(port, AccessNet.CONNECT_TCP)
        rules.restrict()


def _drop_capabilities() -> None:
    """With those of root it could read the worker's environment. Landlock's no_new_privs keeps them from returning."""
    header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, none):
        raise OSError(ctypes.get_errno(), "its capabilities cannot be dropped")


def main() -> None:
    sandbox, libraries, *command = sys.argv[1:]
    sys.path.append(libraries)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        _confine(json.loads(sandbox))
        _drop_capabilities()
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]} in its sandbox: {error.strerror}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)


if __name__ == "__main__":
    main()
