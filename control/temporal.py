"""The connection to Temporal."""

import asyncio
import logging
from contextlib import suppress
from functools import cache

from sqlalchemy import Connection
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, PrometheusConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from ..engine.errors import NotFound, Refused
from ..settings import Settings
from ..store import blobs, runs
from ..workflows.messages import TEMPLATE, WORKSPACE
from ..workflows.payloads import data_converter
from .outages import NotYet
from .services import Services

logger = logging.getLogger(__name__)


class StoredPayloads:
    """Large payloads, kept with the values of their run."""

    def __init__(self, services: Services) -> None:
        self._services, self._database = services, services.database

    async def put(self, run_id: str, data: bytes) -> str:
        def put(connection: Connection) -> str:
            if not (run := runs.by_id(connection, run_id)):
                raise NotFound(f"There is no run '{run_id}'.")
            place = run.workspace_id, run.family, blobs.digest_of(data)
            blobs.put(connection, *place, data)
            return " ".join(place)

        return await self._database.write(put)

    async def get(self, reference: str) -> bytes:
        workspace, family, key = reference.split()
        return (await self._database.read(blobs.get, workspace, family, key))[0]

    async def load_run(self, run_id: str | None, workspace: str, digest: str) -> None:
        # The workflow of a run that is made up refuses itself.
        with suppress(NotFound):
            await self._services.cache.get(workspace, digest)
        if run_id:
            await self._services.executions.read_ahead(run_id)


async def connect(services: Services, address: str | None) -> Client:
    runtime = _runtime(services.settings.worker_metrics, services.settings.json_logs)
    client = await _client(services.settings, address, data_converter(StoredPayloads(services)), runtime)
    await _register_search_attributes(client)
    return client


async def check_reachable(settings: Settings, address: str, seconds: float) -> None:
    try:
        await asyncio.wait_for(_client(settings, address, DataConverter.default), seconds)
    except TimeoutError:
        raise Refused(f"Temporal at {address} does not answer.") from None


async def _client(
    settings: Settings, address: str | None, converter: DataConverter, runtime: Runtime | None = None
) -> Client:
    """An external server is set up by the SDK's own settings. Those must not reach the embedded one."""
    try:
        config = ClientConfig.load_client_connect_config() if settings.temporal_address else {}
    except (RuntimeError, OSError) as error:
        raise Refused(f"Temporal's settings cannot be read: {error}") from None
    config["target_host"] = address or config["target_host"]
    try:
        return await Client.connect(**{**config, "data_converter": converter, "runtime": runtime})  # type: ignore[arg-type]
    except RuntimeError as error:
        raise NotYet(f"Temporal at {config['target_host']} cannot be reached: {error}") from None
    except ValueError as error:
        raise Refused(f"Temporal's settings cannot be used: {error}") from None


@cache
def _runtime(metrics_address: str | None, forward_logs: bool) -> Runtime | None:
    """Cached, since only one can listen at the address."""
    if not (metrics_address or forward_logs):
        return None
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core")) if forward_logs else None
    metrics = PrometheusConfig(metrics_address, durations_as_seconds=True) if metrics_address else None
    try:
        return Runtime(
            telemetry=TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding), metrics=metrics)
        )
    except (RuntimeError, ValueError) as error:
        raise Refused(f"STEPWELL_WORKER_METRICS must be a free address such as 127.0.0.1:9464: {error}") from None


async def _register_search_attributes(client: Client) -> None:
    operator, keyword = client.operator_service, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    try:
        known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=client.namespace))
        if missing := {key.name: keyword for key in (TEMPLATE, WORKSPACE) if key.name not in known.custom_attributes}:
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
            await operator.add_search_attributes(request)
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            raise NotYet(f"Temporal has no namespace '{client.namespace}'.") from None
        if error.status is RPCStatusCode.UNAVAILABLE:
            raise NotYet(f"Temporal is not ready: {error}") from None
        if error.status is RPCStatusCode.UNAUTHENTICATED:
            raise Refused(f"Temporal does not accept these credentials: {error}") from None
        if error.status is not RPCStatusCode.ALREADY_EXISTS:
            # Temporal Cloud has them added in its console.
            logger.warning(
                "Runs need the Keyword search attributes %s and %s: %s", TEMPLATE.name, WORKSPACE.name, error
            )
