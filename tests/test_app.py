"""The core stands without its features, a feature is one folder, and typed rows match their tables."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import grimp
import pytest

from stepwell.app import FEATURES, full_metadata
from stepwell.store.tables import Packed
from support.stack import ok
from support.steps import gate

ROOT = Path(__file__).parents[1]
TYPED_TABLES = [table for table in full_metadata().tables.values() if "row" in table.info]

BOOKMARKS = {
    "__init__.py": """
from ...feature import Feature

class BookmarksFeature(Feature):
    tables = ("tables",)
    routes = ("routes",)
    commands = ("commands",)

feature = BookmarksFeature()
""",
    "tables.py": """
from typing import NamedTuple
from sqlalchemy import Column, String, select
from ...store.tables import table_of, workspace_column

class Bookmark(NamedTuple):
    workspace_id: str
    id: str

bookmarks = table_of("bookmarks", Bookmark, workspace_column(primary_key=True), Column("id", String, primary_key=True))

def add(connection, workspace, id):
    connection.execute(bookmarks.insert(), {"workspace_id": workspace, "id": id})

def ids(connection, workspace):
    return list(connection.scalars(select(bookmarks.c.id).filter_by(workspace_id=workspace).order_by("id")))
""",
    "routes.py": """
from ...api.routing import Editor, TheServices, Viewer, workspace_router
from . import tables

router = workspace_router("bookmarks")

@router.put("/bookmarks/{id}", status_code=204)
async def add_bookmark(services: TheServices, caller: Editor, id: str) -> None:
    await services.transact(tables.add, caller.workspace, id)

@router.get("/bookmarks")
async def list_bookmarks(services: TheServices, caller: Viewer) -> list[str]:
    return await services.database.read(tables.ids, caller.workspace)
""",
    "commands.py": """
from ...cli.calls import send

def register(app):
    @app.command()
    def bookmark(name: str):
        send("PUT", "bookmarks", name)
""",
}


@pytest.fixture
def package(tmp_path):
    """A copy of the source, which a process imports if its PYTHONPATH is the parent folder."""
    copy, no_caches = tmp_path / "stepwell", shutil.ignore_patterns("__pycache__", "node_modules")
    copy.mkdir()
    for path in ROOT.iterdir():
        if path.suffix == ".py":
            shutil.copy(path, copy)
        elif (path / "__init__.py").exists() or path.name in ("templates", "tools"):
            shutil.copytree(path, copy / path.name, ignore=no_caches)
    return copy


@pytest.fixture
def home(package, new_stack):
    return new_stack(PYTHONPATH=str(package.parent), STEPWELL_BODIES="")


def list_features(package, names):
    app = package / "app.py"
    text, count = re.subn(r"(?ms)^(FEATURES\b.*? = )\[.*?\]", rf"\g<1>{names!r}", app.read_text())
    assert count == 1
    app.write_text(text)


def test_a_feature_imports_only_those_before_it():
    graph = grimp.build_graph("stepwell", cache_dir=None)
    folders = {name.rpartition(".")[2] for name in graph.find_children("stepwell.features")}
    assert folders == set(FEATURES)
    assert not graph.find_illegal_dependencies_for_layers(FEATURES[::-1], containers={"stepwell.features"})
    assert graph.find_illegal_dependencies_for_layers(FEATURES, containers={"stepwell.features"})


def test_with_no_features_the_core_runs_a_file_publishes_and_decides_a_gate(package, home):
    list_features(package, [])
    for name in FEATURES:
        shutil.rmtree(package / "features" / name)
    assert "tickets" not in home.cli("--help").stdout

    home.up()
    assert home.api.get("/tickets").status_code == 404
    assert "Installed: bash" in home.cli("run", ROOT / "examples/first.yaml").stdout

    (home.folder / "ask.json").write_text(json.dumps({"id": "ask", "steps": [gate("review")]}))
    assert home.cli("publish", "ask.json").stdout == "ask: published as version 1\n"
    run = {"id": home.cli("run", "ask", "--detach").stdout.strip()}
    home.gates(run)
    home.cli("approve", run["id"])
    assert home.ended(run)["state"]["review"]["decision"] == "approved"

    home.cli("doctor")
    assert home.stop() == 0 and "Traceback" not in home.log_file.read_text()


def test_a_stored_entity_takes_one_folder_one_line_and_a_migration(package, home):
    (folder := package / "features/bookmarks").mkdir()
    for name, source in BOOKMARKS.items():
        (folder / name).write_text(source)
    list_features(package, [*FEATURES, "bookmarks"])
    subprocess.run([sys.executable, package / "tools/new_revision.py", "bookmarks"], env=home.env, check=True)

    home.cli("bookmark", "before-up")
    home.up()
    ok(home.api.put("/bookmarks/by-route"))
    assert ok(home.api.get("/bookmarks")) == ["before-up", "by-route"]


def alternatives(annotation):
    """The members of a union, or the one type."""
    return set(get_args(annotation)) if get_origin(annotation) in (Union, UnionType) else {annotation}


def fits(annotation, python_type):
    """A literal may narrow a column's type. An enum may not, since the driver gives the plain value."""
    if get_origin(annotation) is Literal:
        return all(type(value) is python_type for value in get_args(annotation))
    return annotation is python_type


@pytest.mark.parametrize("table", TYPED_TABLES, ids=lambda table: table.name)
def test_a_typed_row_has_its_tables_columns(table):
    row = table.info["row"]
    assert row._fields == tuple(table.c.keys())
    for name, annotation in get_type_hints(row).items():
        column, kinds = table.c[name], alternatives(annotation)
        # `Json` is `Any`, which holds None too.
        assert Any in kinds or (NoneType in kinds) == column.nullable, name
        if not isinstance(column.type, Packed):
            assert all(fits(kind, column.type.python_type) for kind in kinds - {NoneType}), name
        elif column.type.shape is not Any:
            assert kinds - {NoneType} == alternatives(column.type.shape) - {NoneType}, name
