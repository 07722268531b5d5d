from support.people import person
from support.stack import ok
from support.workspaces import new_workspace


def test_an_invited_person_is_the_same_in_a_browser_and_on_the_command_line(stack):
    inside = new_workspace(stack)
    ana = person(inside, "Ana@Example.com", "approver", ["Finance"], "Ana Lima")
    me = ok(ana.api.get("/me"))
    assert me == ok(ana.web.get(f"/api/workspaces/{inside.workspace}/me"))
    assert (me["kind"], me["id"], me["name"]) == ("person", ana.person["id"], "ana@example.com")
    assert (me["fullName"], me["groups"], me["permissions"]) == ("Ana Lima", ["finance"], ["decide", "view"])
