"""Settings, read from the environment, and the layout of a home."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_data_path

from .engine.durations import parse_duration
from .engine.errors import Refused

_DATABASE = "stepwell.db"


@dataclass(frozen=True)
class Oidc:
    """The OpenID provider through which people sign in."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups_claim: str = "groups"
    session_seconds: float = 12 * 3600
    """How long its word holds, and so how late a change of groups there takes hold."""


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str
    temporal_address: str | None = None
    """None: the embedded server."""
    task_queue: str = "stepwell"
    bodies: tuple[str, ...] = ()
    """Files or modules that hold users' bodies."""
    public_url: str | None = None
    """Where people reach the API, for links to runs."""
    bus_url: str | None = None
    """Valkey or Redis, for topics from outside."""
    mail_url: str | None = None
    """An Apprise URL of an SMTP server."""
    slack_api_url: str = "https://slack.com/api/"
    model: str | None = None
    """For every agent that has none of its own."""
    keep_runs: int = 5000
    max_steps: int = 200
    """How many steps one worker runs at once."""
    body_memory_mb: int = 0
    """For all the processes of users' bodies on one worker. 0: half of the machine's."""
    drain_seconds: float = 60
    """How long a stopping worker waits for idempotent steps."""
    start_seconds: float = 60
    """How long `up` and a worker wait at their start for an external database and Temporal, each."""
    json_logs: bool = False
    log_level: str = "warning"
    traces: bool = False
    worker_metrics: str | None = None
    """The address at which the process serves Temporal's own figures for Prometheus."""
    sandbox_paths: tuple[Path, ...] = ()
    """What every sandbox on this worker may read, beside the system and its toolchains."""
    closed_ports: tuple[int, ...] = ()
    """Those of Temporal's that Stepwell cannot know, and others that no confined program may reach."""
    osv_database: str | None = None
    """The folder of advisories that audits use in place of OSV's API."""
    oidc: Oidc | None = None

    @classmethod
    def from_environment(cls) -> "Settings":
        env = os.environ
        home = Path(env.get("STEPWELL_HOME") or user_data_path("stepwell")).expanduser().resolve()
        otlp_endpoint = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or env.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        return cls(
            home=home,
            database_url=env.get("STEPWELL_DATABASE_URL") or f"sqlite:///{home / _DATABASE}",
            temporal_address=env.get("TEMPORAL_ADDRESS") or _address_in_profile(),
            task_queue=env.get("STEPWELL_TASK_QUEUE") or cls.task_queue,
            bodies=tuple(name.strip() for name in env.get("STEPWELL_BODIES", "").split(",") if name.strip()),
            public_url=env.get("STEPWELL_PUBLIC_URL") or None,
            bus_url=env.get("STEPWELL_BUS_URL") or None,
            mail_url=env.get("STEPWELL_MAIL_URL", "").strip() or None,
            slack_api_url=env.get("STEPWELL_SLACK_API_URL") or cls.slack_api_url,
            model=env.get("STEPWELL_MODEL") or None,
            keep_runs=_count("STEPWELL_KEEP_RUNS", cls.keep_runs),
            max_steps=_count("STEPWELL_MAX_STEPS", cls.max_steps),
            body_memory_mb=_count("STEPWELL_BODY_MEMORY_MB", cls.body_memory_mb),
            drain_seconds=_seconds("STEPWELL_DRAIN_TIMEOUT", cls.drain_seconds),
            start_seconds=_seconds("STEPWELL_START_TIMEOUT", cls.start_seconds),
            json_logs=_choice("STEPWELL_LOG_FORMAT", "text", "json") == "json",
            log_level=_choice("STEPWELL_LOG_LEVEL", cls.log_level, "info", "error"),
            traces=bool(otlp_endpoint) and env.get("OTEL_TRACES_EXPORTER", "").strip().lower() != "none",
            worker_metrics=env.get("STEPWELL_WORKER_METRICS") or None,
            sandbox_paths=_paths("STEPWELL_SANDBOX_PATHS"),
            closed_ports=_ports("STEPWELL_CLOSED_PORTS"),
            osv_database=env.get("STEPWELL_OSV_DATABASE") or None,
            oidc=_oidc(),
        )

    @property
    def database_file(self) -> Path:
        """Where the store is unless STEPWELL_DATABASE_URL says otherwise."""
        return self.home / _DATABASE

    @property
    def has_own_database(self) -> bool:
        return self.database_url == f"sqlite:///{self.database_file}"

    @property
    def id_file(self) -> Path:
        return self.home / "home-id"

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    @property
    def login_file(self) -> Path:
        """What `stepwell login` keeps."""
        return self.home / "login.json"

    @property
    def stack_file(self) -> Path:
        """Where a running stack records its addresses, as JSON with `url` and `temporalAddress`."""
        return self.home / "stack.json"

    @property
    def sandbox_off_file(self) -> Path:
        """While it is there, nothing is confined."""
        return self.home / "sandbox-off"

    def homes_directory(self, directory_id: str) -> Path:
        """The HOME and the temporary folders of a run's agents and confined scripts."""
        return self.home / "homes" / directory_id

    def run_directory(self, directory_id: str) -> Path:
        return self.home / "runs" / directory_id

    def files_stamp(self, directory_id: str) -> Path:
        """Says which version's `files` a retry has laid in that run directory."""
        return self.home / "runs" / f".files-{directory_id}"

    def artifact_directory(self, family: str) -> Path:
        return self.home / "artifacts" / family

    def read_token(self) -> str:
        return self.token_file.read_text().strip()

    def make_home(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)


def _oidc() -> Oidc | None:
    issuer, client_id, secret, claim = (
        os.environ.get(f"STEPWELL_OIDC_{name}", "").strip()
        for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "GROUPS_CLAIM")
    )
    seconds = _seconds("STEPWELL_OIDC_SESSION", Oidc.session_seconds)
    if not (issuer or client_id or secret):
        return None
    if not (issuer and client_id):
        raise Refused("To sign in through a provider, set both STEPWELL_OIDC_ISSUER and STEPWELL_OIDC_CLIENT_ID.")
    try:
        parts = urlsplit(issuer)
        is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if not (is_local or (parts.scheme == "https" and parts.hostname)):
            raise ValueError
    except ValueError:
        raise Refused(f"STEPWELL_OIDC_ISSUER must be an https:// address, or on localhost, not {issuer!r}") from None
    if not 1 <= seconds <= 30 * 86_400:
        raise Refused("STEPWELL_OIDC_SESSION must be from 1s to 30d")
    return Oidc(issuer.rstrip("/"), client_id, secret, claim or Oidc.groups_claim, seconds)


def _address_in_profile() -> str | None:
    """Temporal's file of profiles counts only if it is asked for: having one must not turn the embedded server off."""
    if not (os.environ.get("TEMPORAL_PROFILE") or os.environ.get("TEMPORAL_CONFIG_FILE")):
        return None
    from temporalio.envconfig import ClientConfigProfile

    try:
        address = ClientConfigProfile.load().address
    except RuntimeError as error:
        raise Refused(f"Temporal's profile cannot be read: {error}") from None
    if not address:
        raise Refused("The profile that TEMPORAL_PROFILE or TEMPORAL_CONFIG_FILE names has no address.")
    return address


def _seconds(name: str, default: float) -> float:
    try:
        return parse_duration(os.environ.get(name) or f"{default}s")
    except ValueError as error:
        raise Refused(f"{name}: {error}") from None


def _choice(name: str, default: str, *others: str) -> str:
    text = os.environ.get(name, "").strip().lower() or default
    if text not in (default, *others):
        raise Refused(f"{name} must be one of {', '.join((default, *others))}, not {text!r}")
    return text


def _count(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise Refused(f"{name} must be a whole number from 1, not {text!r}")
    return int(text)


def _paths(name: str) -> tuple[Path, ...]:
    entries = filter(None, map(str.strip, os.environ.get(name, "").split(os.pathsep)))
    paths = tuple(Path(os.path.expanduser(entry)) for entry in entries)  # noqa: PTH111 (never raises)
    if relative := [path for path in paths if not path.is_absolute()]:
        raise Refused(f"{name} must be whole paths with `{os.pathsep}` between them, and {relative[0]} is not one")
    return paths


def _ports(name: str) -> tuple[int, ...]:
    entries = os.environ.get(name, "").replace(",", " ").split()
    if wrong := [entry for entry in entries if not entry.isdecimal() or not 0 < int(entry) < 2**16]:
        raise Refused(f"{name} must be ports from 1 to 65535 with commas between them, and {wrong[0]!r} is not one")
    return tuple(map(int, entries))
