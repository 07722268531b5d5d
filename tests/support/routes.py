"""The routes that the app really has, so that a test of all of them covers those added later."""

import re
from typing import NamedTuple

from stepwell.app import modules


class Route(NamedTuple):
    method: str
    path: str
    declared: object

    def __str__(self):
        return f"{self.method} {self.path.removeprefix('/api/workspaces/{workspace}') or '/'}"

    def url(self, stack, otherwise="1", **parameters):
        return stack.url + re.sub(r"\{(\w+)[^}]*\}", lambda found: parameters.get(found[1], otherwise), self.path)


def all_routes():
    declared = [route for module in modules("routes") for route in module.router.routes]
    return [Route(method, route.path, route) for route in declared for method in sorted(route.methods)]
