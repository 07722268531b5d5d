import tarfile


def test_every_example_is_valid_without_a_warning(home):
    checked = home("validate", home.examples, "--json", STEPWELL_BODIES=str(home.examples / "words.py")).json["items"]
    assert [result["faults"] for result in checked] == [[]] * sum(
        ".test." not in path.name for path in home.examples.glob("*.yaml")
    )


def test_the_first_example_runs_from_nothing_and_leaves_no_process(home):
    run = home("run", home.examples / "first.yaml", "-i", 'tools=["bash", "no-such-tool"]')
    assert "Installed: bash\n" in run.out
    assert "Missing: no-such-tool\n" in run.out
    assert "✓ report" in run.err
    assert home.processes() == []
    assert not (home.path / "stack.json").exists()


def test_the_backup_keeps_an_archive_to_download(live, tmp_path):
    run = live("run", live.examples / "backup.yaml", "--json").json
    assert run["state"] == {"filesSaved": 1}
    live("runs", "download", run["id"], "--to", tmp_path)
    with tarfile.open(tmp_path / "backup.tar.gz") as archive:
        assert archive.extractfile("./index.html").read() == (live.examples / "site/index.html").read_bytes()

    (tmp_path / "backup.tar.gz").write_text("mine")
    assert "--force" in live("runs", "download", run["id"], "--to", tmp_path, status=2).err
    assert (tmp_path / "backup.tar.gz").read_text() == "mine"


def test_a_failed_backup_releases_its_own_lock_and_no_other(live, tmp_path):
    lock = tmp_path / "the lock"
    arguments = ("run", live.examples / "backup.yaml", "-i", f"lock={lock}", "-i", "source=/no/such/folder", "--json")
    steps = live(*arguments, status=1).json["steps"]
    assert [steps[name]["status"] for name in ("lock", "archive", "unlock")] == ["completed", "failed", "completed"]
    assert not lock.is_symlink()

    lock.symlink_to("another-run")
    assert live(*arguments, status=1).json["failedStep"] == "lock"
    assert lock.readlink().name == "another-run"


def test_the_deploy_polls_until_healthy(live):
    run = live("run", live.examples / "deploy.yaml", "--json").json
    assert run["state"]["result"] == "v2 is live"
    assert run["steps"]["rollback"]["status"] == "skipped"


def test_a_broken_deploy_rolls_back(live):
    run = live("run", live.examples / "deploy.yaml", "-i", "broken=true", "--json", status=1).json
    assert run["failedStep"] == "health"
    assert run["state"]["rolledBackTo"] == "releases/v1"


def test_the_approval_is_sent_once_approved_and_shelved_once_rejected(live):
    first, second = (live.start("run", live.examples / "approval.yaml").says("stepwell approve") for _ in range(2))
    live("approve", first.run_id, "--value", "audience=everyone")
    live("reject", second.run_id, "review", "--reason", "not before Monday")
    assert "result: To everyone: Version 1.4.0 is out.\n" in first.ends().out
    assert "result: Not sent: not before Monday\n" in second.ends().out


def test_a_users_own_body_runs(home):
    run = home("run", home.examples / "words.yaml", "--json", STEPWELL_BODIES=str(home.examples / "words.py"))
    assert run.json["state"] == {"commonest": {"a": 3, "step": 3, "well": 2}}
