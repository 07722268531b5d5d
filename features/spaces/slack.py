"""Sending text to a Slack-compatible incoming webhook."""

from ...engine.jsondata import encode

WEBHOOK_SECRET = "SLACK_WEBHOOK_URL"

_MOST_CHARS = 39_000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escaped(text: str, most: int = _MOST_CHARS) -> str:
    """Text that Slack shows as it is: it can mention nobody, and hide no link. A long one is visibly cut."""
    safe = text[: most + 1].translate(_ESCAPES)
    if len(safe) <= most:
        return safe
    start = safe[:most]
    if "&" in start[-4:] and ";" not in start.rpartition("&")[2]:
        start = start.rpartition("&")[0]
    return f"{start}… [cut: the whole has {len(text):,} characters]"


async def send(url: str, text: str) -> None:
    """`text` is escaped already. Raises OutcomeUnknown if it may have arrived, and StepError if it has not."""
    from ...bodies.http.client import Exchange
    from ...bodies.http.responses import error_for

    # `parse: none` keeps a bare @channel from becoming a mention.
    content = encode({"text": text, "parse": "none", "unfurl_links": False, "unfurl_media": False})
    exchange = Exchange("POST", url.strip(), {"Content-Type": "application/json"}, content, show_path=False)
    async with exchange.response(idempotent=False, patient=False, final=[301, 302, 303, 307, 308]) as response:
        if not response.is_success:
            raise error_for(response, f"the webhook at {response.url.host} answered {response.status_code}")
