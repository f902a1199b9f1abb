"""Serving a review on this computer alone, until it is stopped."""

import logging
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path

from waitress.server import create_server

from mmfloat.errors import UserError
from mmfloat.files import sole_writer
from mmfloat.review.app import create_app
from mmfloat.review.review import Review, work_folder
from mmfloat.review.teaching import Teacher

HOST, USUAL_PORT = "127.0.0.1", 8765
# More than a browser's connections, so that a decision never waits for pictures.
THREADS = 12
# The checked tables are written once nothing has been decided for this long.
IDLE_SECONDS = 3
SWITCH_SECONDS = 0.0005


def _listening(port: int | None) -> socket.socket:
    """The usual port if it is free, so that an open page works again after a restart."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise UserError(
            f"Port {port} is taken or cannot be used. Give another --port, or none for any free one."
        ) from error


def _publish(review: Review) -> None:
    try:
        review.publish()
    except (UserError, OSError) as error:
        print(
            f"mmfloat: the decisions are saved, but the checked tables could not be written: {error}", file=sys.stderr
        )


def _publish_when_idle(review: Review, stopped: threading.Event) -> None:
    seen, tried = 0, 0
    while not stopped.wait(IDLE_SECONDS):
        if tried != seen == len(review.journal.entries):
            tried = seen
            _publish(review)
        seen = len(review.journal.entries)


def serve(folder: Path, photos: Path | None = None, port: int | None = None, open_browser: bool = True) -> Review:
    """Prints the page's address, and returns after Ctrl-C."""
    with ExitStack() as held:
        listener = held.enter_context(_listening(port))
        held.enter_context(sole_writer(work_folder(folder)))
        review, stopped = Review(folder, photos), threading.Event()
        teacher = Teacher(review)
        # Writing the checked tables is busy Python, which would otherwise hold a decision up at each of its steps.
        held.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(create_app(review, teacher), sockets=[listener], threads=THREADS)
        threading.Thread(target=_publish_when_idle, args=(review, stopped), daemon=True).start()
        if threading.current_thread() is threading.main_thread():
            held.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        with suppress(KeyboardInterrupt):
            print(address := f"http://{HOST}:{listener.getsockname()[1]}/", flush=True)
            print(
                "Open that address in a browser. Decisions are saved as you go; Ctrl-C ends the review.",
                file=sys.stderr,
            )
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.run()
        stopped.set()
        teacher.stop()
        if review.journal.entries:
            _publish(review)
    return review
