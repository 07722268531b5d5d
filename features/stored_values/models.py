"""The limits of stored values, and how one is shown."""

from typing_extensions import TypedDict

from ...engine.jsondata import Json

KEY_CHARS = 128
STORED_BYTES = 512 * 1024
MOST_WAITING_PUTS = 10_000


class StoredValueView(TypedDict):
    key: str
    templateId: str | None
    """None for a value of the whole workspace."""
    unlisted: bool
    """It is that of the runs of files and drafts."""
    value: Json
    masked: bool
    """A part of the value is hidden."""
    updatedAt: str | None
    updatedBy: str | None
    revision: str
