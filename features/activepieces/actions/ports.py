"""What a flow's steps need of `control`."""

from typing import Protocol

from ....engine.jsondata import Json


class FlowRuns(Protocol):
    @property
    def url(self) -> str | None:
        """Where this run can be looked at."""

    @property
    def topic(self) -> str:
        """What a wait is found by when its link is used. A retried run keeps it, and so its links."""

    async def link(self, kind: str, *, whole: bool) -> str:
        """An address that answers this run's next wait of that kind, once; unless `whole`, its path. It is masked."""

    async def reply(self, response: dict[str, Json]) -> None:
        """Answers the request that started or last resumed this run. The first reply to each stands."""

    async def start(self, template_id: str, input: dict[str, Json]) -> str:
        """Starts a run that nobody waits for, once however often the step is repeated. Gives its id."""

    async def check_callable(self, template_id: str) -> None:
        """Raises StepError unless it is published and enabled."""
