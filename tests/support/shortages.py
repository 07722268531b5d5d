"""A full disk and a want of file descriptors, on real parts. The only disk that is filled is one mounted here."""

import errno
import os
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.stack import Stack

_mounted = set()


@contextmanager
def small_disk(path, megabytes=128):
    """Mounts a tmpfs there, or skips the test. Close a stack that uses it within the block."""
    path.mkdir(parents=True, exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", path]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        pytest.skip(f"a tmpfs cannot be mounted here: {done.stderr.strip()}")
    _mounted.add(path)
    try:
        yield path
    finally:
        _mounted.remove(path)
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def fill(path):
    """Leaves no byte free on a `small_disk` at the start of the block, and frees it at the end."""
    assert path in _mounted, f"{path} is not a small disk"
    filler = Path(path, "filler")
    try:
        with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while True:
                file.write(bytes(1024 * 1024))
        yield
    finally:
        filler.unlink(missing_ok=True)


class StackWithFewDescriptors(Stack):
    """Its processes have a hard limit, so they cannot raise it."""

    def __init__(self, folder, descriptors=256, **env):
        super().__init__(folder, **env)
        self._descriptors = descriptors

    def spawn(self, *command, **env):
        return super().spawn("sh", "-c", f'ulimit -n {self._descriptors} && exec "$@"', "sh", *command, **env)


@contextmanager
def no_descriptors(pid=0):
    """Within the block, that process of the test's own, or this one, can open nothing."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can change a running process's limits")
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
