import asyncio

import pytest

from stepwell.control.mail import send_mail
from stepwell.engine.errors import StepError
from stepwell.settings import Settings
from support.servers.mailpit import Mailpit
from support.servers.postgres import free_port


@pytest.fixture(scope="module")
def mailpit():
    with Mailpit() as server:
        yield server


def send(url, to="ann@example.com", subject="Hello", text="Hi"):
    asyncio.run(send_mail(Settings(None, "", mail_url=url), to, subject, text))


def test_a_mail_is_plain_text_for_one_address_whatever_it_says(mailpit):
    text = "<b>Größe</b> & more\n.\nRCPT TO:<eve@example.com>\n"
    send(f"{mailpit.mail_url}&to=eve@example.com", "o'neil+a@example.com", "Pay?\r\nBcc: eve@example.com\0", text)
    [mail] = mailpit.mails()
    assert (mail["Subject"], mail["Text"], mail["HTML"]) == ("Pay? Bcc: eve@example.com", text, "")
    assert [one["Address"] for one in mail["To"] + mail["Cc"] + mail["Bcc"]] == ["o'neil+a@example.com"]
    assert mail["From"]["Address"] == "stepwell@example.com"


@pytest.mark.parametrize("to", ["a@example.com, b@example.com", "a@example.com\nBcc: b@example.com", "ann", ""])
def test_anything_but_one_address_is_refused(mailpit, to):
    with pytest.raises(StepError, match="is not one email address"):
        send(mailpit.mail_url, to)


@pytest.mark.parametrize(
    ("code", "at", "retry"), [(451, "Sender", True), (452, "Recipient", True), (550, "Recipient", False)]
)
def test_a_refusal_names_the_code(mailpit, code, at, retry):
    mailpit.refuse(code, at)
    with pytest.raises(StepError, match=f"127.0.0.1:{mailpit.port} answered {code}") as raised:
        send(mailpit.mail_url)
    mailpit.refuse()
    assert raised.value.retry is retry


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (None, "STEPWELL_MAIL_URL is not set"),
        ("json://me:hunter2@127.0.0.1:{port}", "must name a server and a sender"),
        ("mailto://127.0.0.1:{port}", "must name a server and a sender"),
        ("mailto://me:hunter2@127.0.0.1:{port}?from=a@example.com&bcc=b@example.com", "no cc or bcc"),
        ("mailto://me:hunter2@127.0.0.1:{port}?from=a@example.com", "connection was refused"),
    ],
)
def test_a_setting_of_no_use_is_explained_without_its_password(url, cause, caplog):
    with pytest.raises(StepError, match=cause) as raised:
        send(url and url.format(port=free_port()))
    assert "hunter2" not in str(raised.value) + caplog.text
