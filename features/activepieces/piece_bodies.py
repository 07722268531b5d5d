"""`activepieces.piece` and `activepieces.code`."""

from collections.abc import Iterator

from ...engine.bodies import Settings, body
from ...engine.context import StepContext, StepResult
from ...engine.definition import Key, Word
from ...engine.errors import Fault, StepError
from ...engine.jsondata import Json, as_text
from ...engine.pieces import package_of, pinned
from ...engine.templates.analysis import is_template


def _check_piece(settings: Settings) -> Iterator[Fault]:
    for key, read in (("piece", package_of), ("version", pinned)):
        try:
            if key in settings:
                read(as_text(settings[key]))
        except ValueError as error:
            yield Fault((key,), f"{error}.", "`stepwell pieces show NAME` gives a piece's version and actions.")


def _check_code(settings: Settings) -> Iterator[Fault]:
    if "dependencies" in settings:
        from .node.packages import dependencies_of

        try:
            dependencies_of({"dependencies": settings["dependencies"]})
        except StepError as error:
            yield Fault(("dependencies",), f"{error}.", "Give each package's name and version.")


def _connection(settings: Settings) -> list[str]:
    name = settings.get("connection")
    return [name] if isinstance(name, str) and not is_template(name) else []


def _no_templates(_: Json) -> tuple[()]:
    """A run's data never decides which code runs."""
    return ()


@body(
    "activepieces.piece",
    idempotent=False,
    unrendered=dict.fromkeys(("piece", "version"), _no_templates),
    check=_check_piece,
    secrets=_connection,
)
async def piece_action(
    context: StepContext,
    piece: str,
    version: Word,
    action: Key,
    props: dict[str, Json] | None = None,
    connection: Key | None = None,
) -> StepResult:
    """Runs an action of an Activepieces piece from npm. `connection` names the secret that it signs in with."""
    from .node.pieces import run_action

    return await run_action(
        context, piece=piece, version=version, action=action, props=props or {}, connection=connection, complete=True
    )


@body("activepieces.code", unrendered=dict.fromkeys(("code", "dependencies"), _no_templates), check=_check_code)
async def code_step(
    context: StepContext, code: str, inputs: dict[str, Json] | None = None, dependencies: dict[str, str] | None = None
) -> Json:
    """Runs TypeScript or JavaScript that exports a function `code`, which gets `inputs`. Gives what it returns."""
    from .node.code import run_code

    return await run_code(context, code=code, package_json={"dependencies": dependencies}, inputs=inputs or {})
