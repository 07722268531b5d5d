"""Writes the API's OpenAPI schema to the file named, for the web UI's types. It needs no server."""

import json
import sys
from pathlib import Path
from typing import cast

from stepwell.api.app import create_app
from stepwell.control.hub import Hub

Path(sys.argv[1]).write_text(json.dumps(create_app(cast(Hub, None)).openapi()))
