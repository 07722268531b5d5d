"""The variables that a run starts with, and keeps."""

from sqlalchemy import Connection

from ...engine.compiled import LockedVersion
from ...engine.errors import Forbidden
from ...engine.variables import ANY_VARIABLE, Variables
from ...store import variables
from ...store.tables.access import NOBODY_KNOWN, Authors
from ..rights import command, rights_of, trusting


def variables_for(
    connection: Connection, workspace: str, version: LockedVersion, authors: Authors = NOBODY_KNOWN
) -> Variables | None:
    """Those that it names; None if it names none.

    Given the version's `authors`, it raises Forbidden if a variable would let an editor steer what is not confined.
    """
    if not (named := version.variables):
        return None
    found = variables.of_workspace(connection, workspace, None if ANY_VARIABLE in named else named)
    by_others = [variable for variable in found if variable.authors]
    for variable in by_others if by_others and rights_of(connection, workspace, authors).unconfined else ():
        if not (rights := rights_of(connection, workspace, variable.authors)).unconfined:
            raise Forbidden(
                f"This pipeline is not confined, and reads the variable {variable.name}, which {rights.whose} set. "
                f"Have an admin check its value and set it again with "
                f"{command(workspace, 'vars', 'set', variable.name, 'VALUE')}, "
                f"or have the owner run {trusting(workspace, rights)}."
            )
    return Variables((variable.name, variable.value) for variable in found)
