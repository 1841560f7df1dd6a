"""Sends the failures that nobody has read to `warnings`, at a later search or at exit."""

import atexit
import ctypes
import multiprocessing
import multiprocessing.util
import warnings

from ._library import library_path, operators

_set_handler = ctypes.CDLL(library_path()).tch_neighbors_set_warning_handler


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
def _warn(text: int, length: int) -> None:
    warnings.warn(ctypes.string_at(text, length).decode(), RuntimeWarning, stacklevel=1)


@atexit.register
def _warn_of_the_rest() -> None:
    _set_handler(None)
    for message in operators._unread_failures():
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _also_when_a_worker_ends(_: object = None) -> None:
    # Workers leave through os._exit, which skips atexit.
    multiprocessing.util.Finalize(None, _warn_of_the_rest, exitpriority=0)


_set_handler(_warn)
multiprocessing.util.register_after_fork(_warn_of_the_rest, _also_when_a_worker_ends)
if multiprocessing.parent_process() is not None:
    _also_when_a_worker_ends()
