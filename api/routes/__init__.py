"""One module a resource. The `router` of every module here is part of the API."""
