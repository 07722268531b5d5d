"""A secret that a step writes into an artifact is not shown to those who may only view the run."""

import sys

from support.steps import script
from support.workspaces import new_token, new_workspace, set_secret

KEY = "art-Pq73nWx41Lr"


def test_text_is_masked_and_any_other_file_with_a_secret_is_for_editors(stack, tmp_path):
    inside = new_workspace(stack)
    set_secret(inside, "KEY", KEY)
    write = script("write", r"printf 'é\r\nkey=%s\r\n' {{ secrets.KEY }} > app.env")
    packing = f"tar cf a.tar app.env; tar czf a.tgz app.env; {sys.executable} -m zipfile -c a.zip app.env"
    run = inside.run(write, script("pack", f"{packing}; echo plain | gzip > plain.gz", artifacts=["*"]))
    viewer, editor = (stack.client(new_token(inside, role, role), inside.workspace) for role in ("viewer", "editor"))

    def download(client, name, **params):
        return client.get(f"/runs/{run['id']}/artifacts/{name}", params=params)

    assert [download(who, "app.env").text for who in (viewer, editor)] == ["é\r\nkey=***\r\n"] * 2
    assert download(editor, "app.env", unmasked=True).text == f"é\r\nkey={KEY}\r\n"
    stack.cli(
        "runs", "download", run["id"], "app.env", "--unmasked", "--to", tmp_path, STEPWELL_WORKSPACE=inside.workspace
    )
    assert KEY in (tmp_path / "app.env").read_text()
    assert download(viewer, "app.env", unmasked=True).status_code == 403
    assert download(viewer, "plain.gz").status_code == 200
    for name in ("a.tar", "a.tgz", "a.zip"):
        assert (download(viewer, name).status_code, download(editor, name).status_code) == (403, 200)
        assert f"The artifact {name} holds a secret" in inside.logs(run)
    named = inside.run(script("named", "touch {{ secrets.KEY }}.txt", artifacts=["*"]), status="failed")
    assert "name of an artifact holds a secret" in named["error"]
    assert inside.items(f"/runs/{named['id']}/artifacts") == []
