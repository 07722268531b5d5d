"""An MCP server that would read and write any file. It takes a folder and, to serve HTTP and not stdio, a port."""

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
    if sys.argv[2:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
