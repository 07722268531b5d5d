from playwright.sync_api import expect

from support.folders import call, pipeline, send, write
from support.stack import ok
from support.steps import put
from support.workspaces import new_workspace


def test_a_folder_is_planned_and_published_and_a_pipeline_deleted_read_and_restored(visitor, stack, tmp_path, axe):
    inside = new_workspace(stack)
    ok(send(inside, {"old.yaml": pipeline("old"), "pack.yaml": pipeline("pack")}, commit="0123456789abcdef"))
    ship = pipeline("ship", call("pack"), put("x", "{{ secrets.KEY }}"), files=["../run.sh"])
    files = {"orders/ship.yaml": ship, "pack.yaml": pipeline("pack", put("new", 2)), "run.sh": "#!/bin/sh"}
    write(tmp_path, files | {"vars.yaml": "REGION: eu", ".env": "hush", "compose.yaml": "services: {}"})
    page = visitor.open(f"/w/{inside.workspace}/templates/old")
    expect(page.get_by_text("From ops, file old.yaml, commit 0123456789ab.")).to_be_visible()
    page.locator(".back").click()
    visitor.button("Publish a folder…").click()
    page.get_by_label("Folder", exact=True).set_input_files(tmp_path)
    page.get_by_label("Source").fill("ops")
    page.get_by_label("Prune").click()
    visitor.button("Show the plan").click()
    rows = page.get_by_role("table", name="Changes").locator("tbody tr")
    expect(rows).to_contain_text(
        ["AddedVariable REGION", "ChangedPipeline pack", "AddedPipeline ship", "DeletedPipeline old"]
    )
    expect(page.get_by_role("dialog")).to_contain_text("orders/ship.yaml: There is no secret 'KEY'")
    assert inside.api.get("/templates/ship").status_code == 404
    assert visitor.serious_violations(axe) == []
    visitor.button("Publish, and delete 1").click()
    expect(page.get_by_role("table", name="Deleted pipelines")).to_contain_text("old")

    visitor.link("pack").click()
    visitor.button("Delete…").click()
    visitor.button("Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("still called by 'ship'")
    visitor.button("Delete anyway").click()
    page.get_by_role("table", name="Deleted pipelines").get_by_role("link", name="pack").click()
    expect(page.get_by_role("group", name="Source")).to_contain_text('"new"')
    visitor.link("Version 1").click()
    expect(page.get_by_role("group", name="Source")).to_contain_text('"done"')
    assert visitor.serious_violations(axe) == []
    visitor.button("Restore").click()
    expect(visitor.button("Start run")).to_be_enabled()
