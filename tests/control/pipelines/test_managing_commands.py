import json
import os
import pty
import subprocess

from support.stack import STEPWELL
from support.steps import script
from support.workspaces import new_workspace

FILE = "# Says it.\r\nid: greet\r\nsteps:\r\n  - {id: say, bodyKey: pipeline.set, with: {value: one}}\r\n"


def test_versions_are_drafted_compared_published_rolled_back_and_exported(stack, tmp_path):
    inside, file = new_workspace(stack), tmp_path / "greet.yaml"
    inside.api.post("/templates?publish=true", content=FILE)
    file.write_text(FILE.replace("one", "two"))
    assert inside.cli("versions", "draft", file).stdout == "greet: saved as the draft\n"
    changed = [line for line in inside.cli("versions", "diff", "greet").stdout.splitlines() if line[:2] in ("- ", "+ ")]
    assert [(line[0], line[-5:]) for line in changed] == [("-", "one}}"), ("+", "two}}")]
    assert inside.cli("versions", "publish", "greet").stdout == "greet: published as version 2\n"
    assert inside.cli("versions", "rollback", "greet").stdout == "greet: version 1 published again, as version 3\n"
    assert [line[0] for line in inside.cli("versions", "list", "greet").stdout.splitlines()[1:]] == ["3", "2", "1"]
    exported = subprocess.run([STEPWELL, "export", "greet", "--format", "native"], env=inside.env, capture_output=True)
    assert exported.stdout == FILE.encode()


def test_a_workspace_and_its_tokens_are_managed_and_audited(stack):
    stack.cli("workspaces", "create", "from-the-command")
    there = {"STEPWELL_WORKSPACE": "from-the-command"}
    token = stack.cli("tokens", "create", "ana", "--role", "Viewer", **there).stdout.strip()
    listed = stack.cli("workspaces", "--json", STEPWELL_URL=stack.url, STEPWELL_TOKEN=token).stdout
    assert json.loads(listed) == {"items": [{"id": "from-the-command"}]}
    stack.cli("tokens", "revoke", "ana", **there)
    rows = stack.cli("audit", "--subject", "tokens", **there).stdout.splitlines()[1:]
    assert [row.split()[2:] for row in rows] == [
        ["admin", "revoke_token", "tokens/ana"],
        ["admin", "create_token", "tokens", "name=ana", "role=viewer"],
    ]


def test_a_secret_comes_from_stdin_or_a_hidden_prompt_and_never_from_an_argument(stack):
    inside = new_workspace(stack)
    inside.cli("secrets", "set", "LINE", input="\ufeffsix-ch\r\n")
    inside.cli("secrets", "set", "LINES", input="first\nsecond\n")
    refused = inside.cli("secrets", "set", "OOPS", "hunter22", status=2)
    assert "hunter22" not in refused.stdout + refused.stderr

    terminal, its_end = pty.openpty()
    ends = {"stdin": its_end, "stdout": its_end, "stderr": its_end, "start_new_session": True}
    with subprocess.Popen([STEPWELL, "secrets", "set", "TYPED"], env=inside.env, **ends) as typing:
        os.close(its_end)
        screen = b""
        while b"not shown" not in screen:
            screen += os.read(terminal, 1000)
        os.write(terminal, b"typed-in\n")
        while b"TYPED: set" not in screen:
            screen += os.read(terminal, 1000)
    os.close(terminal)
    assert (typing.returncode, b"typed-in" in screen) == (0, False)

    names = [secret["name"] for secret in inside.items("/secrets")]
    sizes = inside.run(*(script(name, f"printf %s {{{{ secrets.{name} }}}} | wc -c", "json") for name in names))
    assert sizes["state"] == {"LINE": 6, "LINES": 13, "TYPED": 8}
