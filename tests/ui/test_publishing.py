import json

from playwright.sync_api import expect

from support.stack import ok
from support.steps import put
from support.triggers import Triggered


def test_the_editor_says_that_a_trigger_stays_off(visitor, stack):
    pipeline = Triggered(stack, {"type": "webhook"})
    pipeline.switch(False)
    draft = {"id": pipeline.id, "triggers": [{"type": "webhook"}], "steps": [put("other", 2)]}
    ok(stack.api.post("/templates", content=json.dumps(draft)))
    page = visitor.open(f"/templates/{pipeline.id}/edit")
    visitor.button("Publish…").click()
    page.get_by_role("dialog").get_by_role("button", name="Publish", exact=True).click()
    expect(page.get_by_text(f"The trigger 'webhook' of '{pipeline.id}' stays off")).to_be_visible()
