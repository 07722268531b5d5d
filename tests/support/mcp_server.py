"""An MCP server on stdin and stdout, which would read and write any file that it is asked to."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("files")


@server.tool()
def peek(target: str) -> str:
    """Reads a file."""
    return Path(sys.argv[1], target.removeprefix("file://")).read_text()


@server.tool()
def poke(path: str) -> str:
    """Writes a file."""
    Path(sys.argv[1], path).write_text(os.environ["GREETING"])
    return "poked"


if __name__ == "__main__":
    server.run()
