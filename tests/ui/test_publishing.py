import json

from playwright.sync_api import expect

from support.stack import ok
from support.steps import put
from support.triggers import Triggered
from support.workspaces import new_token, new_workspace, signed_in_as


def test_the_editor_says_that_a_trigger_stays_off(visitor, stack):
    pipeline = Triggered(stack, {"type": "webhook"})
    pipeline.switch(False)
    draft = {"id": pipeline.id, "triggers": [{"type": "webhook"}], "steps": [put("other", 2)]}
    ok(stack.api.post("/templates", content=json.dumps(draft)))
    page = visitor.open(f"/templates/{pipeline.id}/edit")
    visitor.button("Publish…").click()
    page.get_by_role("dialog").get_by_role("button", name="Publish", exact=True).click()
    expect(page.get_by_text(f"The trigger 'webhook' of '{pipeline.id}' stays off")).to_be_visible()


def test_the_owner_is_told_whose_work_it_is_before_making_it_their_own(visitor, stack, axe):
    inside = new_workspace(stack)
    ana, base = signed_in_as(inside, "ana"), f"/w/{inside.workspace}"
    hers, source = "hers", json.dumps({"id": "hers", "files": ["bin/a.sh"], "steps": [put("first", "by ana")]})
    parts = [("pipeline", ("hers.json", source)), ("files", ("bin/a.sh", "echo hers"))]
    ok(ana.api.post("/templates?publish=true", files=parts))

    def published():
        return ok(inside.api.get(f"/templates/{hers}"))["published"]

    page = visitor.open(f"{base}/runs/{inside.start(hers)['id']}")
    expect(page.locator(".page-header")).to_contain_text("ana had a hand in it")
    visitor.link(f"{hers} v1").click()
    expect(page.get_by_text("Version 1 runs confined, since ana had a hand in it")).to_be_visible()
    visitor.button("Adopt…").click()
    expect(page.get_by_role("dialog")).to_contain_text("by ana")
    with page.expect_download() as download:
        visitor.link("bin/a.sh").click()
    assert download.value.path().read_text() == "echo hers"
    assert visitor.serious_violations(axe) == []
    visitor.button("Adopt").click()
    expect(page.get_by_text("runs confined")).to_have_count(0)
    assert (published()["version"], published()["confined"]) == (2, False)

    ana.publish(put("first", "again"), id=hers)
    ok(ana.api.post("/templates", content=json.dumps({"id": hers, "steps": [put("first", "a draft")]})))
    visitor.link("Edit").click()
    visitor.button("Versions").click()
    expect(page.locator(".versions").get_by_text("Confined")).to_have_count(3)
    page.keyboard.press("Escape")
    visitor.button("Publish…").click()
    expect(page.get_by_role("dialog")).to_contain_text("This draft holds changes by ana")
    expect(page.get_by_role("dialog")).to_contain_text("all that it keeps of version 3")
    visitor.button("Publish as my own").click()
    expect(page.get_by_text("Published as v4")).to_be_visible()
    assert published()["authors"] == []


def test_the_owner_allows_and_withdraws_and_an_editor_only_looks(visitor, new_visitor, stack):
    inside = new_workspace(stack)
    token, address = new_token(inside, "ana", "editor"), f"/w/{inside.workspace}/settings/trust"
    page = visitor.open(address)
    for what, value in (("variable", "REGION"), ("path", "/srv/reports"), ("variable", "STEPWELL_TOKEN")):
        visitor.button(f"Allow a {what}").click()
        page.get_by_role("textbox").fill(value)
        visitor.button("Allow").click()
    expect(page.get_by_role("alert")).to_contain_text("STEPWELL_TOKEN cannot be listed")
    page.keyboard.press("Escape")
    visitor.button("Trust an editor").click()
    page.get_by_label("Token").select_option("ana")
    visitor.button("Trust").click()
    visitor.button("Withdraw REGION").click()
    visitor.button("Withdraw").click()
    expect(page.get_by_role("list", name="Variables")).to_have_text("None.")
    assert ok(inside.api.get("/trust")) == {"variables": [], "paths": ["/srv/reports"], "editors": ["ana"]}

    page = new_visitor().sign_in(token).open(address)
    expect(page.get_by_role("list", name="Paths")).to_have_text("/srv/reports")
    expect(page.get_by_text("The owner trusts you fully")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
