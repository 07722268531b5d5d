"""`stepwell github add`"""


def test_adding_a_repository_by_its_address_registers_it_once(team, github):
    team.switch("index_code", False)
    assert team.stack.cli("github", "add", github.clone_url).stdout == "acme/app: added\n"
    assert team.stack.cli("github", "add", "Acme/App").stdout == "Acme/App: already registered\n"
    assert [(one["id"], one["cloneUrl"], one["tokenSecret"]) for one in team.stack.items("/repos")] == [
        ("acme.app", github.clone_url, "GITHUB_TOKEN")
    ]
