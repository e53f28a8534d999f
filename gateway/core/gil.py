"""Sharing Python's lock with the event loop, when a thread makes long C calls.

The loop needs the lock several times to pass on one chunk. If a long call took it in between each
time, a stream would wait for the sum of those calls, and not just for the longest.
"""

import threading
import time

LONG_SECONDS = 0.01
TURN_SECONDS = 0.003


def let_loop_run(began: float) -> None:
    """On a thread, gives the loop a turn if the work since `began` was long."""
    is_long = time.monotonic() - began > LONG_SECONDS
    if is_long and threading.current_thread() is not threading.main_thread():
        time.sleep(TURN_SECONDS)
