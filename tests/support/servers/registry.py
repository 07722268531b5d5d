"""A stand-in npm registry on loopback, for packages that the tests make themselves."""

import io
import json
import tarfile

from support.servers.mock_server import MockServer, Reply


class Registry(MockServer):
    """`packages` gives, for each name, the index.js of its version 1.0.0. `manifest` is added to each package.json."""

    def __init__(self, packages, **manifest):
        super().__init__(self._serve)
        self.packages, self.manifest = packages, manifest
        self.versions = {}
        """By name, those that are not 1.0.0."""
        self.listed = None
        """What its search finds, as {name: description}. With None it has no search."""

    def environment(self, cache):
        """Points npm here, with caches of its own."""
        return {"npm_config_registry": self.url, "npm_config_cache": str(cache / "npm"), "XDG_CACHE_HOME": str(cache)}

    def _found(self):
        """As npm's REGISTRY-API.md has it. Like npm's own, it does not hold to all the words."""
        people = {"publisher": {"username": "someone", "email": "someone@example.com"}, "maintainers": []}
        about = {"version": "1.0.0", "keywords": [], "date": "2026-01-31T09:00:00.000Z", "links": {}, **people}
        score = {"final": 0.5, "detail": {"quality": 0.5, "popularity": 0.5, "maintenance": 0.5}}
        objects = [
            {"package": {"name": name, "description": description, **about}, "score": score, "searchScore": 1}
            for name, description in self.listed.items()
        ]
        return {"objects": objects, "total": len(objects), "time": "Sat Jan 31 2026 09:00:00 GMT+0000 (UTC)"}

    def _serve(self, request):
        if request.path.startswith("/-/v1/search") and self.listed is not None:
            return Reply(self._found())
        name = request.path[1:].removesuffix(".tgz")
        if name not in self.packages:
            return Reply({"error": "Not found"}, 404)
        manifest = {"name": name, "version": self.versions.get(name, "1.0.0"), **self.manifest}
        if not request.path.endswith(".tgz"):
            version = manifest | {"dist": {"tarball": f"{self.url}/{name}.tgz"}}
            number = version["version"]
            return Reply({"name": name, "dist-tags": {"latest": number}, "versions": {number: version}})
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for file, text in {"package.json": json.dumps(manifest), "index.js": self.packages[name]}.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text.encode())
                tar.addfile(entry, io.BytesIO(text.encode()))
        return Reply(archive.getvalue())
