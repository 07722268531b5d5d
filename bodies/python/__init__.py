"""`pipeline.pythonScript`: its checks, its packages and their pins."""
