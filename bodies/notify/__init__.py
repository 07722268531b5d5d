"""`notify.send`."""
