"""The teaching page, served on loopback to the one browser that has its secret address.

Another site in that browser does not know the secret. Its requests are also rejected by their
Origin header and, under DNS rebinding, by their Host header.
"""

import logging
import secrets
import signal
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import flask
from werkzeug.serving import make_server

from orec_sim.errors import OrecError
from orec_sim.results.record import read_record
from orec_sim.settings.experiment import TEACH_SETTINGS, Experiment
from orec_sim.teaching.drawing import serialize_frame, serialize_object
from orec_sim.teaching.session import TeachingSession
from orec_sim.teaching.shuffled_views import ShuffledViews
from orec_sim.teaching.study import PersonStudy

logger = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_REQUEST_BYTES = 4096
_MAX_PORT = 65535
_WRONG_ADDRESS_MESSAGE = (
    "This is not the address of the lesson that is running. Each start has a new one: open the one "
    "that orec-sim teach printed last."
)


def serve_teaching_page(settings: dict[str, Any], port: int, open_browser: bool) -> None:
    """Serve the page until the person finishes, presses Ctrl-C or closes the terminal.

    The report is written in each case.

    Args:
        settings: The fields of `Experiment` that the person set.
        port: The TCP port on loopback, or 0 for any free one.
        open_browser: Whether to open the page in the default browser.

    Raises:
        OrecError: The settings or the port are invalid, or no cloud can be used.
    """
    study = PersonStudy(_resolve_experiment(settings))
    secret = secrets.token_urlsafe(24)
    if not 0 <= port <= _MAX_PORT:
        raise OrecError(f"there is no port {port}: expected a number from 0 to {_MAX_PORT}")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or it prints the secret at each request
    app = flask.Flask(__name__, static_folder=None)
    with (
        make_server("127.0.0.1", port, app, threaded=True) as server,
        ThreadPoolExecutor(1) as worker,  # the lesson and its simulator stay in one thread
        ExitStack() as cleanup,
    ):
        views = ShuffledViews(study.plan)
        worker.submit(views.require_usable_view).result()  # before anything is written
        directory = cleanup.enter_context(study.open_store())
        session = worker.submit(TeachingSession, study, directory, views).result()
        cleanup.callback(session.close)
        host = f"127.0.0.1:{server.server_port}"
        _add_access_control(app, host, secret)
        _add_routes(app, session, worker, server.shutdown)
        for signal_number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(
                signal_number, lambda *_: threading.Thread(target=server.shutdown).start()
            )
        logger.info(
            f"Teach at http://{host}/{secret}/\nEvery step is saved. Finish on the page or with "
            f"Ctrl-C. To go on later, run: {session.get_output_files()['resume']}"
        )
        for note in study.plan.notes:
            logger.info(note)
        if open_browser:
            webbrowser.open(f"http://{host}/{secret}/")
        with suppress(KeyboardInterrupt):
            server.serve_forever()
        worker.submit(session.finish_lesson).result()
        for name in ("memory", "report"):
            path = session.get_output_files()[name]
            if path:
                with suppress(OSError):  # the terminal may be gone
                    logger.info(f"The {name} is {path}")


def _resolve_experiment(settings: dict[str, Any]) -> Experiment:
    """Return `settings`, on top of the stored ones if `out` holds a lesson to resume."""
    experiment = Experiment(**settings)
    if experiment.out is None or not (experiment.out / "experiment.yaml").is_file():
        return experiment
    if read_record(experiment.out)["provenance"]["study"] != PersonStudy.name:
        return experiment
    return (
        Experiment.load(experiment.out).restrict_settings(TEACH_SETTINGS, "teach").but(**settings)
    )


def _add_access_control(app: flask.Flask, host: str, secret: str) -> None:
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES

    @app.before_request
    def authorize_request() -> Any:
        request = flask.request
        origin = f"http://{host}"
        request_secret = (request.view_args or {}).pop("secret", "")
        is_same_origin = request.host == host and (request.origin or origin) == origin
        if not is_same_origin or not secrets.compare_digest(
            request_secret.encode(), secret.encode()
        ):
            accepts_html = request.accept_mimetypes.best == "text/html"
            return _WRONG_ADDRESS_MESSAGE if accepts_html else {
                "error": _WRONG_ADDRESS_MESSAGE
            }, HTTPStatus.FORBIDDEN
        return None

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response


def _add_routes(
    app: flask.Flask,
    session: TeachingSession,
    worker: ThreadPoolExecutor,
    stop_server: Callable[[], None],
) -> None:
    views = session.views

    def run_in_worker(function: Callable[[], Any]) -> Any:
        """Return the result of `function` as a response, or its exception as an error response."""
        try:
            return worker.submit(function).result()
        except (OrecError, OSError) as error:
            return {"error": str(error)}, HTTPStatus.CONFLICT
        except Exception as error:  # raised by a plug-in; the lesson continues
            app.logger.exception("A step failed")
            return {"error": f"That step failed: {error!r}"}, HTTPStatus.CONFLICT

    @app.get("/<secret>/")
    @app.get("/<secret>/page/<name>")
    def get_static_file(name: str = "index.html") -> flask.Response:
        return flask.send_from_directory(Path(__file__).with_name("page"), name)

    @app.get("/<secret>/state")
    def get_session_state() -> Any:
        return run_in_worker(session.get_state)

    @app.get("/<secret>/cloud/<int:object_id>")
    def get_cloud(object_id: int) -> Any:
        return run_in_worker(lambda: serialize_object(*views.load_object(object_id)))

    @app.get("/<secret>/frame/<int:object_id>")
    def get_frame(object_id: int) -> Any:
        def load_frame() -> dict[str, Any]:
            _, frame = views.load_object(object_id)
            if frame is None:
                raise OrecError(f"the object {object_id} is in no frame")
            _, objects = views.load_cloud(views.get_cloud_index(object_id))
            return serialize_frame(frame, objects)

        return run_in_worker(load_frame)

    @app.post("/<secret>/act")
    def post_action() -> Any:
        match flask.request.get_json(force=True):
            case {"action": str(action), "turn": int(turn), **arguments}:
                label = str(arguments.get("label", ""))
                subject = str(arguments.get("subject", ""))
                result = run_in_worker(lambda: session.perform_action(action, turn, label, subject))
                response = flask.make_response(result)
                if session.is_finished:
                    response.call_on_close(stop_server)
                return response
            case _:
                return {"error": "expected an action and a turn"}, HTTPStatus.BAD_REQUEST
