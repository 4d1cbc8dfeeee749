"""Stop another thread, which a signal cannot: it reaches only the main one, and may be ignored."""

from ctypes import c_ulong, py_object, pythonapi


def interrupt(thread: int) -> None:
    """Raise `KeyboardInterrupt` in the thread of this identity, when it next runs Python."""
    pythonapi.PyThreadState_SetAsyncExc(c_ulong(thread), py_object(KeyboardInterrupt))
