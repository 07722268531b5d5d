"""What stays hidden even inside a folder that a sandbox shows: Stepwell's own, the account's logins, and sockets."""

import os
import re
import stat
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from cachetools import TTLCache, cached
from platformdirs import user_cache_path
from sqlalchemy import make_url

from ...control.shortages import unless_unreadable
from ...settings import Settings
from .mounts import View, trace

_LOGINS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli"),
    *(".pgpass", ".pg_service.conf", ".postgresql", ".my.cnf", ".vault-token", ".terraform.d/credentials.tfrc.json"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".config/temporalio", ".local/share/keyrings"),
    *(".npmrc", ".yarnrc.yml", ".pypirc", ".config/pip", ".config/uv", ".local/share/uv/credentials", ".condarc"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".gradle/gradle.properties", ".cache/huggingface/token", ".claude", ".claude.json", ".codex", ".gemini"),
    *(".config/opencode", ".local/share/opencode", ".config/github-copilot"),
)
_OF_THE_MACHINE = (
    *("/run", "/run/secrets", "/run/credentials", "/var/lib/postgresql"),
    # Where a service's variables are written down.
    *("/etc/systemd/system", "/etc/supervisor", "/etc/stepwell", "/etc/stepwell.env", "/etc/default/stepwell"),
)
_BESIDE_THE_WORKER = (".env", "stepwell.env")
_DATABASE_FILES = ("passfile", "sslkey")
_NAME_A_KEY = (
    *("PGPASSFILE", "PGSSLKEY", "PGSERVICEFILE", "PGSYSCONFDIR", "TEMPORAL_TLS_CLIENT_KEY_PATH"),
    *("TEMPORAL_CONFIG_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "KUBECONFIG"),
    *("AWS_WEB_IDENTITY_TOKEN_FILE", "CREDENTIALS_DIRECTORY", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GH_CONFIG_DIR"),
    *("DOCKER_CONFIG", "NETRC"),
)
_BOUND_SOCKET = re.compile(rb" [0-9]+ (/.*)$", re.MULTILINE)
_KEPT_SECONDS = 60


def private_places(settings: Settings) -> Iterator[str | Path]:
    """Blocks. Some may not exist."""
    yield settings.home
    # The owner may have moved a part to another disk.
    with unless_unreadable(), os.scandir(settings.home) as parts:
        yield from [part.path for part in parts if part.is_symlink()]
    yield from _database_files(settings.database_url)
    yield from (value for name in _NAME_A_KEY if (value := os.environ.get(name)))
    if cargo := os.environ.get("CARGO_HOME"):
        yield from (f"{cargo}/credentials", f"{cargo}/credentials.toml")
    # The owner's code steps are bundled there.
    yield user_cache_path("stepwell") / "npm"
    account = str(Path.home())
    yield from (f"{account}/{name}" for name in _LOGINS)
    yield from (*_OF_THE_MACHINE, *_BESIDE_THE_WORKER, *_closed_to_others("/etc"))


def hide_sockets(view: View) -> None:
    """A socket takes connections even on a read-only mount. Its folder is hidden, since a server makes it anew."""
    bound: set[bytes] = set()
    with unless_unreadable():
        bound = set(_BOUND_SOCKET.findall(Path("/proc/net/unix").read_bytes()))
    for traced in filter(None, map(trace, map(os.fsdecode, bound))):
        # A program names its socket as it sees the files, and so could have any folder hidden from the others.
        if view.shows(traced.real) and traced.real not in view.places and Path(traced.real).is_socket():
            folder = traced.real.rpartition("/")[0]
            view.hide([traced.real if folder in view.places else folder])


@lru_cache(8)
def _database_files(database_url: str) -> tuple[str, ...]:
    url = make_url(database_url)
    if url.get_backend_name() == "sqlite":
        return tuple(f"{url.database}{ending}" for ending in ("", "-wal", "-shm", "-journal"))
    hosts = (host for listed in url.normalized_query.get("host", ()) for host in listed.split(","))
    sockets = (host for host in (*hosts, os.environ.get("PGHOST", "")) if host.startswith("/"))
    return *sockets, *(path for name in _DATABASE_FILES for path in url.normalized_query.get(name, ()))


@cached(TTLCache(1, _KEPT_SECONDS), lock=threading.Lock())
def _closed_to_others(top: str) -> list[str]:
    """What the worker may read there and not everybody: its own settings, and all of root's if it is root."""
    found, folders = [], [top]
    while folders:
        with unless_unreadable(), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                if not entry.stat().st_mode & (stat.S_IROTH | (stat.S_IXOTH if entry.is_dir() else 0)):
                    found += [entry.path] if os.access(entry, os.R_OK) and entry.stat().st_size else []
                elif entry.is_dir():
                    folders.append(entry.path)
    return found
