"""Graceful handling of SIGINT (Ctrl-C), so that an interrupted search still returns a model."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT sets; a second raises `KeyboardInterrupt`.

    The event is never set outside the main thread, or if a custom SIGINT handler is installed.
    """
    event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield event
        return

    def handle_first_signal(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, handle_first_signal)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
