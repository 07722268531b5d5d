"""One module a resource. Each has a `router`, mounted under the workspace, or a `root_router`."""
