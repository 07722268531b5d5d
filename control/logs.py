"""The log of a process, on stderr: lines for people, or one JSON object a line."""

import logging
import sys
from contextlib import suppress

from ..settings import Settings

_process = logging.getLogger("stepwell.process")


def set_up_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.json_logs:
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
        handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
        logging.captureWarnings(True)
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Libraries stay at warnings: below that they log requests, whose addresses and bodies may hold secrets.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.getLogger("stepwell").setLevel(level)
    _process.setLevel(logging.INFO)


def tell(settings: Settings, text: str) -> None:
    """Says that the process starts or stops, whatever the level."""
    if settings.json_logs:
        _process.info(text)
        return
    # A closed terminal must not stop a stack from shutting down in order.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)
