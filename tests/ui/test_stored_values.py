"""The page of stored values."""

from playwright.sync_api import expect

from support.steps import step
from support.workspaces import new_workspace


def test_a_cursor_is_changed_and_reset(stack, visitor, axe):
    inside = new_workspace(stack)
    inside.run(step("put", "store.put", {"key": "cursor", "value": {"after": 12345678901234567890}}), id="sync")
    page = visitor.open(f"/w/{inside.workspace}/settings/store")
    expect(page.get_by_role("table")).to_contain_text("12345678901234567890")
    visitor.button("New stored value").click()
    page.get_by_label("Key").fill("a/b")
    page.get_by_label("Value", exact=True).fill("3.10")
    visitor.button("Save").click()
    expect(page.get_by_role("table")).to_contain_text("3.10")
    assert visitor.serious_violations(axe) == []

    visitor.button("Change cursor of sync").click()
    page.get_by_label("Value", exact=True).fill("[5]")
    visitor.button("Save").click()
    expect(page.get_by_role("table")).to_contain_text("[5]")
    visitor.button("Delete a/b of the workspace").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("table")).not_to_contain_text("3.10")
    assert [(one["templateId"], one["value"]) for one in inside.items("/store")] == [("sync", [5])]
