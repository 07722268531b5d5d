"""What a retry keeps of the run before it, under the same version or a mended one."""
