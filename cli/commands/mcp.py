"""`stepwell mcp`"""

import typer


def register(app: typer.Typer) -> None:
    app.command()(mcp)


def mcp() -> None:
    """Serve MCP on stdin and stdout, so that an assistant can validate, test, start and inspect pipelines."""
    from ...settings import Settings
    from ..connection import connect
    from ..mcp_server import build_server

    with connect("stack") as api:
        build_server(api, Settings.from_environment()).run()
