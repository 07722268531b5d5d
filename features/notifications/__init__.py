"""Telling people of the gates that wait for them: by mail, in Slack with buttons, and through a webhook."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...engine.errors import StepError
from ...feature import Check, Feature

if TYPE_CHECKING:
    from ...control.jobs import Job
    from ...control.services import Services
    from ...settings import Settings


class NotificationsFeature(Feature):
    tables = ("tables",)
    routes = ("routes",)
    commands = ("commands",)

    def attach(self, services: "Services") -> None:
        from .tables import delete_rows_of_runs
        from .uploads import with_warnings

        services.hooks.file_uploaded.append(lambda workspace, file: with_warnings(services, workspace, file))
        services.hooks.runs_deleted.append(delete_rows_of_runs)

    def jobs(self, services: "Services") -> Iterator["Job"]:
        from ...control.jobs import NEVER, Job
        from .dispatching import Dispatcher
        from .mail import warn_at_start
        from .slack.listening import Connections

        dispatcher = Dispatcher(services)
        # It gathers the gates of many runs into one mail, and covers those that opened before a channel was set up.
        yield Job("notifications", dispatcher.start_what_is_due, sooner=dispatcher.sooner)
        # Slack allows an app ten connections, which workers would use up.
        if services.serves_api:
            yield Job("Slack connections", Connections(services).follow_secrets)
        if services.fires_triggers:
            # Once.
            yield Job("mail settings", lambda: warn_at_start(services.settings), NEVER, at_once=True)

    def checks(self, settings: "Settings") -> Iterator[Check]:
        from ...control.mail import can_mail, mail_server
        from .recipients import NO_PUBLIC_URL

        if not can_mail(settings):
            yield "mail", "note", "STEPWELL_MAIL_URL is not set, so gates mail nobody"
        else:
            try:
                server = mail_server(settings)
                yield "mail", "ok", f"{server.smtp_host}:{server.port}; try it with `stepwell notifications test EMAIL`"
            except StepError as error:
                yield "mail", "problem", str(error)
        yield ("links", "ok", settings.public_url) if settings.public_url else ("links", "note", NO_PUBLIC_URL)


feature = NotificationsFeature()
