from playwright.sync_api import expect

from support.steps import step
from support.triggers import Triggered
from support.workspaces import new_workspace

PAGE = """<p>{{ payload.name | e }}</p><script>
const tried = (read) => { try { return String(read()) } catch { return "denied" } };
document.title = [origin, tried(() => localStorage.length), tried(() => document.cookie)].join(" ");
</script>"""


def test_a_deliverys_files_are_listed_and_a_pipelines_page_is_not_of_stepwells_origin(stack, visitor):
    inside = new_workspace(stack)
    answer = step("r", "webhook.respond", {"headers": {"Content-Type": "text/html"}, "body": PAGE})
    url = Triggered(inside, {"type": "webhook", "auth": "none"}, answer, id="inbox").trigger()["url"]
    Triggered(inside, {"type": "webhook", "auth": "stripe", "secret": "SIGNING", "events": ["invoice.paid"]}, id="pay")
    sent = inside.api.post(url, data={"name": "Ada"}, files={"cv": ("résumé.pdf", b"\xff" * 2048)}).json()
    page = visitor.open(f"/w/{inside.workspace}/triggers")
    expect(page.get_by_text("Signed by Stripe")).to_be_visible()
    visitor.open(f"/w/{inside.workspace}/triggers/deliveries?delivery={sent['deliveryId']}")
    expect(page.get_by_role("table", name="Files")).to_contain_text("résumé.pdf")

    other = page.context.new_page()
    other.set_content(f'<form method="post" action="{url}/sync"><input name="name" value="<b>"><button>Go</button>')
    other.get_by_role("button").click()
    expect(other).to_have_title("null denied denied", timeout=30_000)
    expect(other.get_by_role("paragraph")).to_have_text("<b>")
