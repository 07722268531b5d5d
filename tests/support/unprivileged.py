"""A stack whose user is not root, also where the tests run as root."""

import os
import pwd
import shlex
import shutil
import stat
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

import stepwell
from stepwell.cli.stack.temporal import temporal_program
from support.stack import Stack

IS_ROOT = os.geteuid() == 0


class UnprivilegedStack(Stack):
    """Root's own folders may hold Python and this package. The stack gets those in a mount namespace of its own."""

    def __init__(self, **env):
        # Only its owner can enter pytest's folder.
        super().__init__(Path(tempfile.mkdtemp(prefix="stepwell-test-")).resolve(), **env)
        self._as_user = []
        if IS_ROOT:
            self._user = user = pwd.getpwnam("nobody")
            cache, temporal = user_cache_path("stepwell-tests") / user.pw_name, temporal_program().resolve().parent
            for own in (cache, self.folder / "user"):
                own.mkdir(parents=True, exist_ok=True)
                os.chown(own, user.pw_uid, user.pw_gid)
            self.hand_over(self.folder)
            self.env = {name: value for name, value in self.env.items() if not name.startswith("XDG_")}
            self.env |= {"HOME": str(self.folder / "user"), "USER": user.pw_name, "LOGNAME": user.pw_name}
            self.env |= {"XDG_CACHE_HOME": str(cache), "PATH": f"{temporal}:{self.env['PATH']}"}
            if (settings := Path.home() / ".npmrc").exists():
                shutil.copy(settings, self.folder / "user")
            sources = [path.parents[1] for path in (Path(stepwell.__file__), Path(__file__).parent)]
            needed = [sys.base_prefix, sys.prefix, *sources, cache, temporal, self.folder]
            needed += [entry for entry in sys.path if entry.endswith("site-packages")]
            mounting = _showing({Path(folder).resolve() for folder in needed})
            dropping = f'exec setpriv --reuid {user.pw_uid} --regid {user.pw_gid} --clear-groups "$@"'
            self._as_user = ["unshare", "--mount", "--propagation=private", "bash", "-ec", mounting + dropping, "-"]

    def spawn(self, *command, **env):
        return super().spawn(*self._as_user, *command, **env)

    def hand_over(self, folder):
        """Makes the stack's user the owner of what a test has written."""
        for path in (folder, *folder.rglob("*")) if IS_ROOT else ():
            os.lchown(path, self._user.pw_uid, self._user.pw_gid)
        return folder

    def close(self):
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _showing(folders):
    """A script that covers each folder which others cannot enter with an empty one, and puts these back in it."""
    covered, opening, mounting = set(), [], []
    for number, folder in enumerate(sorted(folders), 10):
        if closed := next((one for one in reversed(folder.parents) if not one.stat().st_mode & stat.S_IXOTH), None):
            covered.add(f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(closed))}")
            quoted = shlex.quote(str(folder))
            opening.append(f"exec {number}<{quoted}")
            mounting.append(f"mkdir -p {quoted}; mount -c --bind /proc/self/fd/{number} {quoted}; exec {number}<&-")
    return "".join(f"{line}\n" for line in ("umask 022", *opening, *covered, *mounting))
