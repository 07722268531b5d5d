"""Lists of hosts that a confined program may reach."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

DEFAULTS = "defaults"
"""In a list, it stands for `REGISTRIES`."""
REGISTRIES = (
    *("pypi.org", "pypi.python.org", "files.pythonhosted.org"),
    *("registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
    *("proxy.golang.org", "sum.golang.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("rubygems.org", "index.rubygems.org", "api.nuget.org", "globalcdn.nuget.org", "conda.anaconda.org"),
    *("repo.packagist.org", "repo.hex.pm", "builds.hex.pm", "pub.dev", "hackage.haskell.org"),
    *("cpan.metacpan.org", "cran.r-project.org", "cloud.r-project.org"),
)
WEB_PORTS = (80, 443)
_ANY = "*"
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# The resolver reads such a name as an address, as in 127.1 or 0x7f000001.
_ENDS_IN_A_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_PARTS = re.compile(r"(?:(?P<scheme>[a-z][a-z0-9+.-]*)://)?(?P<place>[^/?#]*)(?P<path>.*)", re.DOTALL)
_PLACE = re.compile(r"(?P<host>\[[^]]*]|[^:]*)(?::(?P<port>[^:]*))?")
_FORMS = "Write it as example.com, *.example.com or example.com:8443"


def address_in(host: str) -> IPv4Address | IPv6Address | None:
    """None for a name."""
    with suppress(ValueError):
        address = ip_address(host)
        return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
    return None


def host_name(text: str) -> str:
    """The one spelling of a name or an address. Raises ValueError if it is neither."""
    name = text.lower().removesuffix(".")
    if "%" not in name and (address := address_in(name[1:-1] if name[:1] + name[-1:] == "[]" else name)):
        return str(address)
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    if len(name) > 253 or not _NAME.fullmatch(name) or _ENDS_IN_A_NUMBER.fullmatch(name):
        raise ValueError(f"{text[:80]!r} is not the name or the address of a host. {_FORMS}")
    return name


class HostRule(NamedTuple):
    host: str
    """A name, an address, `*.` and a name for all below it, or `*`."""
    port: str = ""
    """A number or `*`. Empty, it is the web's two."""

    @classmethod
    def parse(cls, pattern: str) -> "HostRule":
        """Raises ValueError."""
        parts = _PARTS.fullmatch(pattern.lstrip("\ufeff").strip().lower())
        assert parts
        scheme, place, path = parts["scheme"], parts["place"], parts["path"]
        if "@" in place:
            raise ValueError("a host must not hold a user or a password")
        if not (found := _PLACE.fullmatch(f"[{place}]" if address_in(place) else place)):
            raise ValueError(f"{place[:80]!r} is not a host and a port. {_FORMS}")
        host, port = found["host"], found["port"]
        if host == "default" and port is None:
            raise ValueError(f"the package registries are `{DEFAULTS}`. For a host called default, give its port")
        if port not in (None, _ANY):
            if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
                raise ValueError(f"a port is a number from 1 to 65535, or *, and {port[:20]!r} is not")
            port = str(int(port))
        if host != _ANY:
            prefix = "*." if host.startswith("*.") else ""
            if address_in(name := host_name(host.removeprefix(prefix))) and prefix:
                raise ValueError(f"`*.` goes before a name, not an address. {_FORMS}")
            host = prefix + name
        rule = cls(host, port or "")
        if scheme not in (None, "http", "https") and not port:
            raise ValueError(f"give the port in place of {scheme[:20]}://, as in {rule}:8443")
        if path not in ("", "/"):
            raise ValueError(f"a host is allowed whole, not a path or a range of it. Write {rule}")
        return rule

    @property
    def is_exact(self) -> bool:
        return not self.host.startswith(_ANY)

    def matches(self, host: str, port: int) -> bool:
        """`host` is as `host_name` gives it."""
        if not (self.port in (_ANY, str(port)) if self.port else port in WEB_PORTS):
            return False
        return host == self.host if self.is_exact else host.endswith(self.host[1:])

    def may_lead_to(self, address: IPv4Address | IPv6Address) -> bool:
        """Whoever has a name below a wildcard can point it at this machine, or at a cloud's metadata service."""
        if self.is_exact:
            return True
        if self.host == _ANY:
            return address.is_global and not address.is_multicast
        return not (address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


_REGISTRY_RULES = tuple(map(HostRule, REGISTRIES))


def host_rules(patterns: Iterable[str] | None) -> tuple[HostRule, ...]:
    """None is the defaults. Raises ValueError."""
    rules = map(HostRule.parse, [DEFAULTS] if patterns is None else patterns)
    return tuple(one for rule in rules for one in (_REGISTRY_RULES if rule == HostRule(DEFAULTS) else [rule]))


HostPattern = Annotated[
    str, Field(min_length=1, max_length=300), AfterValidator(lambda pattern: str(HostRule.parse(pattern)))
]
