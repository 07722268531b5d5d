import pytest

from stepwell.features.code_index.parsing import language_of, symbols_in
from support.agents import space
from support.repos import commit, git, new_repo
from support.servers.model_server import ModelServer, Say, ask
from support.stack import ok
from support.steps import step

CART = ("class", None, "Cart"), ("method", "Cart", "add")
SOURCES = {
    "a.py": ("MAX = 1\nclass Cart:\n  def add(s): pass", ("constant", None, "MAX"), *CART),
    "a.js": ("class Cart { add() {} }\nexport const go = () => 1", *CART, ("function", None, "go")),
    "a.ts": ("class Cart { add(): void {} }\ninterface Item {}", *CART, ("interface", None, "Item")),
    "a.tsx": ("function App() { return <p/> }", ("function", None, "App")),
    "a.go": (
        "package a\ntype Cart struct{}\nfunc (c Cart) Add() {}",
        ("type", None, "Cart"),
        ("method", "Cart", "Add"),
    ),
    "a.rs": ("struct Cart;\nimpl Cart { fn add() {} }", ("struct", None, "Cart"), CART[1]),
    "A.java": ("class Cart { void add() {} }", *CART),
    "a.c": ("int later(void);\nchar *name(void) { return 0; }", ("function", None, "name")),
    "a.CPP": ("class Cart { int n; };\nvoid Cart::add() {}", *CART),
    "a.cs": ("class Cart { void add() {} }", *CART),
    "a.rb": ("class Cart\n  def add; end\nend", *CART),
    "a.php": ("<?php class Cart { function add() {} }", *CART),
}


@pytest.mark.parametrize("path", SOURCES)
def test_definitions_are_found_in_each_language(path):
    source, *expected = SOURCES[path]
    for saved in (source, "\ufeff" + source.replace("\n", "\r\n")):
        found = symbols_in(saved.encode(), language_of(path))
        assert [(one.kind, one.parent, one.name) for one in found] == expected


def test_only_changed_files_are_parsed_again(own, tmp_path):
    files = {
        "cart.py": SOURCES["a.py"][0],
        "old é.go": "package a\nfunc AddUp() {}",
        "b.py": "def pre_add(): pass\nbroken (",
    }
    repo = new_repo(tmp_path / "shop", files | {"README.md": "# add", "json.py": "raise SystemExit"})
    ok(own.api.put("/repos/shop", json={"cloneUrl": str(repo)}))
    assert "not been indexed" in own.api.get("/repos/shop/symbols").text

    def index():
        summary = own.run(step("index", "code.index"), input={"repo_id": "shop"})["state"]["index_summary"]
        return [summary[count] for count in ("parsed", "unchanged", "removed")]

    def found(q):
        return [(one["name"], one["path"], one["line"]) for one in own.items("/repos/shop/symbols", q=q, limit=2)]

    assert index() == [4, 0, 0]
    assert found("ADD") == [("add", "cart.py", 3), ("AddUp", "old é.go", 2), ("pre_add", "b.py", 1)]
    assert (found("cart.add"), found("%")) == ([("add", "cart.py", 3)], [])
    git(repo, "rm", "--quiet", "old é.go")
    commit(repo, {"b.py": "\ndef added(): pass"})
    assert index() == [1, 2, 1]
    assert found("add") == [("add", "cart.py", 3), ("added", "b.py", 2)]
    with ModelServer([Say(tools=[("find_symbols", {"name": "Cart.add"})]), "Done."]) as model:
        own.run(space("shop"), ask("work", model.agent(own)))
        assert model.calls[1].tool_results == ["cart.py:3: method Cart.add: def add(s): pass"]
