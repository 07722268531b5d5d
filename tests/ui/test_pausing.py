from playwright.sync_api import expect

from support.steps import gate
from support.workspaces import new_workspace


def test_pause_resume_and_follow_a_superseded_run_to_the_newer(stack, visitor, axe):
    inside = new_workspace(stack)
    inside.publish(gate(), id="deploy", concurrencyKey="all", supersede="waiting")
    base = f"/w/{inside.workspace}"
    page = visitor.open(f"{base}/templates/deploy")
    banner = page.get_by_role("region", name="Pauses")
    visitor.button("Pause").click()
    page.get_by_label("Reason").fill("the <b>registry</b> is down")
    page.get_by_role("dialog").get_by_role("button", name="Pause").click()
    expect(banner).to_contain_text("paused the pipeline deploy")

    older = inside.start("deploy")
    visitor.open(f"{base}/runs/{older['id']}")
    expect(page.get_by_text("This run waits because")).to_contain_text("the <b>registry</b> is down")
    expect(banner).to_contain_text("1 run queued")
    assert visitor.serious_violations(axe) == []

    visitor.link("Pipelines").click()
    visitor.button("Pause all").click()
    page.get_by_role("dialog").get_by_role("button", name="Pause").click()
    visitor.button("Show the pauses").click()
    visitor.button("Resume the workspace").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    visitor.button("Resume the pipeline deploy").click()
    expect(banner).to_be_hidden()

    [asked] = inside.gates(older)
    newer = inside.start("deploy")
    visitor.open(f"{base}/approvals/{older['id']}/{asked['gateId']}")
    expect(visitor.link("a newer run")).to_have_attribute("href", f"{base}/runs/{newer['id']}")
    visitor.open(f"{base}/runs/{older['id']}")
    expect(visitor.link(newer["id"][:8])).to_have_attribute("href", f"{base}/runs/{newer['id']}")
