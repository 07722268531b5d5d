"""Stopping a thread from outside."""

import ctypes


def raise_in(thread: int, kind: type[BaseException]) -> None:
    """The thread raises it as soon as it next runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(kind))
