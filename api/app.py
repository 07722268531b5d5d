"""Puts the API together."""

import pkgutil
from importlib import import_module
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from ..control.hub import Hub
from . import routes
from .problems import Problem, answer_with_problems


def create_app(hub: Hub) -> FastAPI:
    app = FastAPIOffline(
        title="Stepwell",
        version=version("stepwell"),
        redoc_url=None,
        static_url="/docs/static",
        # Or the page would ask swagger.io to validate the schema.
        swagger_ui_parameters={"validatorUrl": None},
        responses={"4XX": {"model": Problem, "description": "Refused", "content": {"application/problem+json": {}}}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.hub = hub
    answer_with_problems(app)
    for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        app.include_router(import_module(module.name).router)
    return app
