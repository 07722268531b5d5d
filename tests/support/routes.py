"""The routes that the app really has, so that a test of all of them covers those added later."""

import pkgutil
import re
from importlib import import_module
from typing import NamedTuple

from stepwell.api import routes


class Route(NamedTuple):
    method: str
    path: str
    declared: object

    def __str__(self):
        return f"{self.method} {self.path.removeprefix('/api/workspaces/{workspace}') or '/'}"

    def url(self, stack, otherwise="1", **parameters):
        return stack.url + re.sub(r"\{(\w+)[^}]*\}", lambda found: parameters.get(found[1], otherwise), self.path)


def all_routes():
    modules = pkgutil.iter_modules(routes.__path__, f"{routes.__name__}.")
    declared = [route for module in modules for route in import_module(module.name).router.routes]
    return [Route(method, route.path, route) for route in declared for method in sorted(route.methods)]
