"""Variables: a workspace's settings, which every member may read."""

from typing_extensions import TypedDict

from ...control import variables
from ...engine.definition import Spec
from ...engine.durations import iso
from ...engine.jsondata import Json
from ...store.tables.variables import Variable
from ..routing import Editor, Page, TheServices, Viewer, workspace_router
from ..version_views import Revision

router = workspace_router("variables")


class VariableValue(Spec):
    value: Json


class VariableView(TypedDict):
    name: str
    value: Json
    updatedAt: str
    updatedBy: str
    revision: str


def _view(variable: Variable) -> VariableView:
    return {
        "name": variable.name,
        "value": variable.value,
        "updatedAt": iso(variable.updated_at),
        "updatedBy": variable.updated_by,
        "revision": variables.revision_of(variable),
    }


@router.get("/vars")
async def list_variables(services: TheServices, caller: Viewer) -> Page[VariableView]:
    found = await services.database.read(variables.shown_variables, services, caller.workspace)
    return {"items": list(map(_view, found)), "next": None}


@router.get("/vars/{name}")
async def get_variable(services: TheServices, caller: Viewer, name: str) -> VariableView:
    return _view(await services.database.read(variables.shown_variable, services, caller.workspace, name))


@router.put("/vars/{name}")
async def set_variable(
    services: TheServices, caller: Editor, name: str, given: VariableValue, revision: Revision
) -> VariableView:
    """It holds for the runs that start from now on. Open runs keep the value that they started with."""
    return _view(await services.transact(variables.set_variable, services, caller, name, given.value, revision))


@router.delete("/vars/{name}", status_code=204)
async def delete_variable(services: TheServices, caller: Editor, name: str, revision: Revision) -> None:
    await services.transact(variables.delete_variable, services, caller, name, revision)
