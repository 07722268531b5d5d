"""Reading a response: its body within a limit, and what its failure means for a retry."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ...engine.durations import LONGEST_SECONDS
from ...engine.errors import StepError

if TYPE_CHECKING:
    from httpx2 import Response


async def read_up_to(response: "Response", limit: int) -> bytearray:
    """Stops as soon as it has more than `limit` bytes, counted after decompression."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            break
    return data


def may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


def error_for(response: "Response", message: str) -> StepError:
    wait = _seconds_to_wait(response.headers.get("Retry-After", "").strip())
    return StepError(message, retry=may_pass(response.status_code), retry_after=wait)


def _seconds_to_wait(retry_after: str) -> float | None:
    from email.utils import parsedate_to_datetime

    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return min(float(retry_after), LONGEST_SECONDS)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(max(seconds, 0), LONGEST_SECONDS)
