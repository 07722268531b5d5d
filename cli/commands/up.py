"""`stepwell up`"""

import threading
import time
from itertools import count
from typing import TYPE_CHECKING, Annotated

import typer

from ..arguments import AsJson
from ..output import note, print_json, say

if TYPE_CHECKING:
    from ...settings import Settings
    from ..stack.home_locks import StackRecord


def register(app: typer.Typer) -> None:
    app.command()(up)


def up(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The API's port: 8787, or a free one.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="H", help="The address that the API listens on.")] = "127.0.0.1",
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave steps to workers elsewhere.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start Temporal, a worker, the API and the web UI, until Ctrl-C."""
    from ...settings import Settings
    from ..stack.home_locks import HomeLocks, StackRecord
    from ..stack.launch import exit_now, launch
    from ..stack.ports import listen

    settings = Settings.from_environment()
    locks = HomeLocks(settings)
    # Only the embedded server keeps a home to one `up`.
    shared = settings.temporal_address is not None

    def show(record: StackRecord, heading: str = "Stepwell is up. Ctrl-C stops it.") -> None:
        if as_json:
            print_json(record.as_json(), indent=None)
        else:
            say(f"{heading}\n{_addresses(record, settings)}")
            # On a thread, since this may be the loop that has to answer.
            threading.Thread(target=_show_link, args=(record, settings)).start()

    for waited in count():
        if locks.claim("up", shared=shared):
            break
        if (record := StackRecord.read(settings)) and not record.temporary:
            show(record, f"Stepwell is already up for this home (process {record.pid}).")
            return
        _pause(waited, "Waiting for another `stepwell up` of this home, which is starting or stopping ...")
    listener = listen(host, port)
    for waited in count():
        if locks.claim("stack", shared=shared):
            break
        _pause(waited, "Taking over from a temporary stack, once its running steps have ended ...")
    launch(settings, listener, with_worker=not no_worker, on_ready=show)
    exit_now(0)


def _pause(waited: int, reason: str) -> None:
    if waited == 20:
        note(reason)
    time.sleep(0.05)


def _show_link(record: "StackRecord", settings: "Settings") -> None:
    import httpx2

    headers = {"Authorization": f"Bearer {settings.token_file.read_text().strip()}"}
    try:
        answer = httpx2.post(f"{record.url}/api/sign-in-links", headers=headers, trust_env=False, timeout=60)
        link = answer.raise_for_status().json()["url"]
    except httpx2.HTTPError as error:
        note(f"No sign-in link could be made ({error}). Try `stepwell ui`.")
    else:
        say(f"\nOpen the web UI with this link. It signs in once; `stepwell ui` prints another.\n  {link}")


def _addresses(record: "StackRecord", settings: "Settings") -> str:
    lines = {
        "API": record.url,
        "API docs": f"{record.url}/docs",
        "Temporal UI": record.temporal_ui_url,
        "Temporal": record.temporal_address,
        "Token": f"in {settings.token_file}",
    }
    return "\n".join(f"  {name:<12} {value}" for name, value in lines.items() if value)
