"""A seccomp filter for the system calls that reach past namespaces, or past Landlock's rules for ports."""

import errno
import platform
import struct
from functools import cache
from typing import NamedTuple

_NAMES = ("socket", "socketpair", "sendto", "sendmsg", "sendmmsg", "add_key", "request_key", "keyctl", "io_uring_setup")
_MACHINES = {
    "x86_64": (0xC000003E, (41, 53, 44, 46, 307, 248, 249, 250, 425)),
    "aarch64": (0xC00000B7, (198, 199, 206, 211, 269, 217, 218, 219, 425)),
}
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_KILL, _FAIL, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
# Offsets in the kernel's `seccomp_data`.
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, (16, 24, 32, 40)
_X32 = 0x40000000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_SOCK_STREAM, _SOCK_SEQPACKET, _SOCK_TYPE = 1, 5, 0xF
_PLAIN_PROTOCOLS = (0, 1, 6, 17, 58)
"""The default, ICMP, TCP, UDP and ICMPv6."""
_MSG_FASTOPEN = 0x20000000


class _Test(NamedTuple):
    offset: int
    value: int
    equal: bool = True
    mask: int = 0xFFFFFFFF


def can_filter() -> bool:
    return platform.machine() in _MACHINES


@cache
def system_call_filter(*, open_network: bool, unix_sockets: bool = True) -> bytes:
    """As classic BPF. It is empty on a kind of machine whose numbers are not known."""
    if not can_filter():
        return b""
    architecture, numbers = _MACHINES[platform.machine()]
    call = {name: _Test(_NUMBER, number) for name, number in zip(_NAMES, numbers, strict=True)}
    family, kind, protocol = _ARGUMENTS[:3]
    families = (_AF_INET, _AF_INET6, _AF_NETLINK, *([_AF_UNIX] if unix_sockets else []))
    rules = [
        # The calls of a 32-bit program have other numbers.
        _rule(_KILL, _Test(_ARCHITECTURE, architecture, equal=False)),
        _rule(_FAIL | errno.ENOSYS, _Test(_NUMBER, _X32, mask=_X32)),
        # The kernel's keyrings hold logins, and io_uring makes calls that no filter sees.
        *(_rule(_FAIL | errno.ENOSYS, call[name]) for name in ("add_key", "request_key", "keyctl", "io_uring_setup")),
        # Some families, such as a virtual machine's line to its host, belong to no network namespace.
        _rule(_FAIL | errno.EAFNOSUPPORT, call["socket"], *(_Test(family, one, equal=False) for one in families)),
    ]
    if open_network:
        # Multipath TCP and Fast Open each connect to a TCP port without Landlock being asked.
        unusual = [_Test(protocol, one, equal=False) for one in _PLAIN_PROTOCOLS]
        for one in (_AF_INET, _AF_INET6):
            rules.append(_rule(_FAIL | errno.EPROTONOSUPPORT, call["socket"], _Test(family, one), *unusual))
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            fast_open = _Test(_ARGUMENTS[flags], _MSG_FASTOPEN, mask=_MSG_FASTOPEN)
            rules.append(_rule(_FAIL | errno.EOPNOTSUPP, call[name], fast_open))
    if not unix_sockets:
        # One of a pair for datagrams can still send to any address.
        datagrams = (_Test(kind, one, equal=False, mask=_SOCK_TYPE) for one in (_SOCK_STREAM, _SOCK_SEQPACKET))
        rules.append(_rule(_FAIL | errno.EAFNOSUPPORT, call["socketpair"], *datagrams))
    return b"".join([*rules, _rule(_ALLOW)])


def _rule(outcome: int, *tests: _Test) -> bytes:
    """The outcome if all the tests hold. The first that does not jumps to the next rule."""
    code = []
    for index, test in enumerate(tests):
        rest = 3 * (len(tests) - index - 1) + 1
        jumps = (0, rest) if test.equal else (rest, 0)
        code += [(_LOAD, 0, 0, test.offset), (_AND, 0, 0, test.mask), (_JUMP_IF_EQUAL, *jumps, test.value)]
    return b"".join(struct.pack("=HBBI", *one) for one in (*code, (_RETURN, 0, 0, outcome)))
