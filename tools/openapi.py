"""Writes the API's OpenAPI schema to the file named, for the web UI's types. It needs no server."""

import json
import sys
from pathlib import Path
from typing import cast

from stepwell.api.server import create_app
from stepwell.control.services import Services

Path(sys.argv[1]).write_text(json.dumps(create_app(cast(Services, None)).openapi()))
