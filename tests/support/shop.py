"""What examples/sync-orders.yaml talks to: an API of orders, a real Postgres and a real mail server."""

import csv

import psycopg

from support.servers.mock_server import Reply
from support.servers.postgres import new_database
from support.stack import ok

PAGE = 7


class Shop:
    def __init__(self, stack, mailpit, name, orders=20):
        self.stack, self.mailpit, self.count = stack, mailpit, orders
        self.database, self.address = new_database(), f"{name}@example.com"
        ok(stack.api.put("/secrets/DATABASE_URL", json={"value": self.database}))
        self.send_mail_to(mailpit.port)

    def send_mail_to(self, port):
        url = f"mailto://127.0.0.1:{port}?from=stepwell@example.com&to={self.address}"
        ok(self.stack.api.put("/secrets/MAIL_URL", json={"value": url}))

    def page(self, request):
        after = int(request.query["after"][0])
        ids = range(after + 1, min(after + PAGE, self.count) + 1)
        orders = [{"id": n, "cents": 1000 * n + 10, "placed": "1 March 2027, 9am"} for n in ids]
        return Reply({"orders": orders, "more": after + PAGE < self.count})

    @property
    def expected(self):
        return [[str(n), f"{10 * n}.10", "2027-03-01"] for n in range(1, self.count + 1)]

    @property
    def loaded(self):
        with psycopg.connect(self.database) as connection:
            return [list(map(str, row)) for row in connection.execute("SELECT * FROM orders ORDER BY id")]

    @property
    def mailed(self):
        rows = []
        for mail in self.mailpit.mails(self.address):
            [file] = mail["Attachments"]
            text = self.mailpit.api.get(f"/message/{mail['ID']}/part/{file['PartID']}").text
            rows += list(csv.reader(text.splitlines()))[1:]
        return rows
