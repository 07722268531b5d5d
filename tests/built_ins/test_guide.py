"""docs/github.md, typed into a new home."""

import re
import shlex
from pathlib import Path

from support.github import TOKEN
from support.model_server import ModelServer
from support.stack import ok

GUIDE = Path(__file__).parents[2] / "docs" / "github.md"


def test_the_guide_leads_from_an_empty_home_to_a_posted_review(new_stack, github):
    github.open_pull()
    with ModelServer(lambda asked: "It subtracts." if "walkthrough" in asked.prompt else {"findings": []}) as model:
        home = new_stack(ANTHROPIC_BASE_URL=model.url)
        guide, said = GUIDE.read_text().split("\n## ")[1], ""
        for line in "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).splitlines():
            program, *words = shlex.split(line.replace("pr_number=7", "pr_number=1"), comments=True)
            if program == "export":
                home.env.update([words[0].split("=")])
            elif words == ["up"]:
                ok(home.up().api.patch("/github", json={"apiUrl": github.api_url}))
            elif words[-1] == "RUN":
                assert github.posts() == []
                assert "It subtracts." in said
                home.cli(*words[:-1], run_id := re.search(r"stepwell approve (\w+)$", said)[1])
                home.ended({"id": run_id})
            else:
                said = home.cli(*words, input=TOKEN if "GITHUB_TOKEN" in words else "the provider's key").stdout
    assert [post.split("\n\n")[:2] for post in github.posts()] == [["## Review: No findings", "It subtracts."]]


def test_adding_a_repository_by_its_address_registers_it_once(team, github):
    team.switch("index_code", False)
    assert team.stack.cli("github", "add", github.clone_url).stdout == "acme/app: added\n"
    assert team.stack.cli("github", "add", "Acme/App").stdout == "Acme/App: already registered\n"
    assert [(one["id"], one["cloneUrl"], one["tokenSecret"]) for one in team.stack.items("/repos")] == [
        ("acme.app", github.clone_url, "GITHUB_TOKEN")
    ]
