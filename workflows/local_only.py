"""Keeps the activities that Stepwell's workflows call in their own process from being scheduled through Temporal."""

from collections.abc import Callable, Collection
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor


class LocalOnly(Interceptor):
    def __init__(self, *, but: Collection[Callable[..., Any]] = ()) -> None:
        self._scheduled = but

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Checked(next, self._scheduled)


class _Checked(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, scheduled: Collection[Callable[..., Any]]) -> None:
        super().__init__(next)
        self._scheduled = scheduled

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        if not (info.is_local or input.fn in self._scheduled):
            raise ApplicationError(f"Only Stepwell's own workflows may call {info.activity_type}.", non_retryable=True)
        return await super().execute_activity(input)
