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

    def environment(self, cache):
        """Points npm here, with caches of its own."""
        return {"npm_config_registry": self.url, "npm_config_cache": str(cache / "npm"), "XDG_CACHE_HOME": str(cache)}

    def _serve(self, request):
        name = request.path[1:].removesuffix(".tgz")
        if name not in self.packages:
            return Reply({"error": "Not found"}, 404)
        manifest = {"name": name, "version": "1.0.0", **self.manifest}
        if not request.path.endswith(".tgz"):
            version = manifest | {"dist": {"tarball": f"{self.url}/{name}.tgz"}}
            return Reply({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for file, text in {"package.json": json.dumps(manifest), "index.js": self.packages[name]}.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text.encode())
                tar.addfile(entry, io.BytesIO(text.encode()))
        return Reply(archive.getvalue())
