"""A cache for functions of what users write, whose entries may be of any size."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from .limits import MB

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_BYTES = 64 * MB


def cached_by_size(*, each: int, per_unit: int, size: Callable[[Any], int] = len) -> Callable[[Function], Function]:
    """An entry counts as `each` bytes, and `per_unit` times the `size` of the first argument.

    A full cache is emptied. So a hit runs no Python, and a thread that is interrupted leaves nothing half done.
    """

    def decorate(function: Function) -> Function:
        held = 0

        @cache
        @wraps(function)
        def cached(first: Any, *more: Any) -> Any:
            nonlocal held
            result = function(first, *more)
            # At most half, or one huge entry that is in use would have the cache emptied at every miss.
            weight = min(each + per_unit * size(first), _CACHE_BYTES // 2)
            held += weight
            if held > _CACHE_BYTES:
                cached.cache_clear()
                held = weight
            return result

        return cast(Function, cached)

    return decorate
