"""Writes the API's OpenAPI schema to the file named, for the web UI's types. It needs no server."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from stepwell.api.server import create_app
from stepwell.settings import Settings

services = SimpleNamespace(settings=Settings.from_environment())
Path(sys.argv[1]).write_text(json.dumps(create_app(services).openapi()))
