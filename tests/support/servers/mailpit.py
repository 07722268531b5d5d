"""Mailpit, a real mail server, on loopback."""

import subprocess
import tempfile
from contextlib import suppress

import httpx2

from stepwell.activities.processes.conda import CondaProgram
from support.servers.postgres import free_port
from support.waiting import wait_for

MAILPIT = CondaProgram("mailpit", "Mailpit", "mailpit >=1.30,<2", 10, "The tests of mail need it.")


class Mailpit:
    """A context manager. `mail_url` is for STEPWELL_MAIL_URL."""

    def __enter__(self):
        program, web, self.port = MAILPIT.installed(), free_port(), free_port()
        self.url = f"http://127.0.0.1:{web}"
        self.mail_url = f"mailto://127.0.0.1:{self.port}?from=stepwell@example.com"
        self.api = httpx2.Client(base_url=f"{self.url}/api/v1", trust_env=False, timeout=60)
        self._folder = tempfile.TemporaryDirectory()
        options = ["--disable-version-check", "--smtp-disable-rdns", "--enable-chaos", "--quiet", "--max", "0"]
        places = ["--listen", f"127.0.0.1:{web}", "--smtp", f"127.0.0.1:{self.port}"]
        self._process = subprocess.Popen([program, *places, *options, "--database", f"{self._folder.name}/mail.db"])

        def is_ready():
            assert self._process.poll() is None, "Mailpit has ended"
            with suppress(httpx2.TransportError):
                return self.api.get(f"{self.url}/readyz").is_success

        wait_for(is_ready)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self.api.close()
        self._folder.cleanup()

    def mails(self, to=None):
        """Oldest first, each with `ID`, `Subject`, `Text`, `HTML`, `To`, `Cc` and `Bcc`."""
        listed = self.api.get("/messages", params={"limit": 10_000}).json()["messages"]
        theirs = [one for one in reversed(listed) if to is None or to in [each["Address"] for each in one["To"]]]
        found = [self.api.get(f"/message/{one['ID']}").json() for one in theirs]
        return [mail | {"Text": mail["Text"].replace("\r\n", "\n")} for mail in found]

    def wait(self, to, count=1):
        """Waits until the address has at least so many, and gives them all."""
        return wait_for(lambda: len(found := self.mails(to)) >= count and found)

    def headers(self, mail):
        return self.api.get(f"/message/{mail['ID']}/headers").json()

    def refuse(self, code=None, at="Recipient"):
        """Answers every `Sender` or `Recipient` with this SMTP code. With no code, it takes mail again."""
        chaos = {at: {"ErrorCode": code, "Probability": 100}} if code else {}
        self.api.put("/chaos", json=chaos).raise_for_status()
