"""Lists of hosts that a confined program may reach."""

from typing import Annotated

from pydantic import Field

HostPattern = Annotated[str, Field(min_length=1, max_length=260)]
