"""The built-in bodies, one module a family. Every module here is loaded into the registry."""
