"""The review's web application. It answers only its own page, and serves only pictures that the results name."""

from itertools import islice
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request

from mmfloat.errors import UserError
from mmfloat.media.drawing import CLASS_COLOURS
from mmfloat.reports.pages import REPORT
from mmfloat.review import views
from mmfloat.review.decisions import LABEL, SAMPLE, key_of
from mmfloat.review.review import STATES, Review, StaleError
from mmfloat.review.teaching import Teacher
from mmfloat.review.tracked_results import TrackedResults

PAGE = Path(__file__).parent / "page"
MAX_CARDS, MAX_REQUEST_BYTES, UNDO_DEPTH = 200, 8_000_000, 200
HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
}
# The report has a policy of its own.
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'"


def _guarded(review: Review) -> Flask:
    app = Flask(__name__, static_folder=PAGE, static_url_path="/page")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        if request.headers.get("Origin", own) != own or request.headers.get("Sec-Fetch-Site", "none") not in (
            "none",
            "same-origin",
        ):
            abort(403, "This server answers only its own page. Type its address into the browser.")
        # No other site can send JSON without the browser asking first.
        if request.method == "POST" and not request.is_json:
            abort(415)
        if request.args.get("edition", review.edition) != review.edition:
            raise StaleError("The results have changed. They are now shown as they are.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS | ({} if request.endpoint == "report" else {"Content-Security-Policy": POLICY}))
        return response

    @app.errorhandler(UserError)
    def explain(error: UserError) -> Any:
        return {"error": str(error)}, 409 if isinstance(error, StaleError) else 400

    @app.errorhandler(OSError)
    def explain_disk(error: OSError) -> Any:
        return {"error": f"{error.filename or review.folder}: {error.strerror or error}."}, 507

    return app


def _sent(**kinds: Any) -> list[Any]:
    """Values of the request, each made by its function."""
    try:
        return [kind(request.get_json().get(name)) for name, kind in kinds.items()]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"The request is malformed ({error}).") from error


def _picture(content: bytes) -> Response:
    return Response(content, mimetype="image/jpeg")


def create_app(review: Review, teacher: Teacher) -> Flask:
    app = _guarded(review)
    jobs = f"<any({SAMPLE}, {LABEL}):job>"

    def state() -> dict[str, Any]:
        with review.lock:
            figures = review.figures()
            return figures | {
                "edition": review.edition,
                "title": review.folder.resolve().name,
                "classes": review.decisions.classes(),
                "colours": CLASS_COLOURS,
                "pictures": len(review.results.pictures),
                "teaching": teacher.status(),
            }

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/report")
    def report() -> bytes:
        return (review.publish() / REPORT).read_bytes()

    @app.get("/api/state")
    def first_state() -> dict[str, Any]:
        with review.lock:
            latest = islice(reversed(review.decisions.entries.values()), UNDO_DEPTH)
            return state() | {"history": [[entry["id"], entry.get("job", "check")] for entry in latest][::-1]}

    @app.get(f"/api/finds/<any({', '.join(STATES)}):kind>")
    def finds(kind: str) -> dict[str, Any]:
        start, count = max(request.args.get("start", 0, int), 0), min(request.args.get("count", 24, int), MAX_CARDS)
        with review.lock:
            rows = review.finds(kind)
            return {"total": len(rows), "finds": [views.card(review, row) for row in rows[start:][:count].tolist()]}

    @app.get("/api/finds/<int:row>/picture")
    def picture_of_find(row: int) -> dict[str, int]:
        return {"number": views.picture_showing(review, row)} if row < len(review.results.found) else abort(404)

    @app.get("/crops/<int:row>.jpg")
    def crop(row: int) -> Response:
        return _picture(review.results.crop(row)) if row < len(review.results.found) else abort(404)

    @app.post("/api/verdicts")
    def decide() -> dict[str, Any]:
        with review.lock:
            known = review.decisions.classes()
            sent = _sent(
                finds=lambda ids: [int(each) for each in ids if each >= 0],
                accept=bool,
                name=lambda name: None if name is None else views.class_name(name, known),
                shown_as=lambda kind: kind if kind in STATES else None,
            )
            return {"id": review.decide(*sent)["id"], "state": state()}

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        (number,) = _sent(id=int)
        with review.lock:
            entry = review.decisions.entries.get(number, {})
            review.undo(number)
            return {"state": state(), "number": views.number_of(review, entry)}

    @app.post("/api/sample")
    def draw() -> dict[str, Any]:
        with review.lock:
            review.draw_sample()
            return {"state": state()}

    @app.get("/api/label/next")
    def next_unfinished() -> dict[str, int | None]:
        with review.lock:
            pictures, start = review.results.pictures, request.args.get("from", 0, int)
            numbers = ((start + step) % len(pictures) for step in range(len(pictures)))
            entries = (
                (n, review.decisions.marking(key_of(LABEL, pictures[n].image.name, pictures[n].rect))) for n in numbers
            )
            return {"number": next((number for number, entry in entries if not (entry and entry["finished"])), None)}

    @app.get(f"/api/{jobs}/<int:number>")
    def place(job: str, number: int) -> dict[str, Any]:
        return views.place_view(review, job, number)

    @app.post(f"/api/{jobs}/<int:number>")
    def mark(job: str, number: int) -> dict[str, Any]:
        with review.lock:
            known = review.decisions.classes()
            sent = _sent(marks=lambda values: views.marks_from(values, known), finished=bool, after=lambda id: id)
            return {"id": review.mark(job, number, *sent)["id"], "state": state()}

    @app.get(f"/pictures/{jobs}/<int:number>.jpg")
    def picture(job: str, number: int) -> Response:
        is_stretch = job == SAMPLE and isinstance(review.results, TrackedResults)
        return abort(404) if is_stretch else _picture(views.picture_jpeg(review, job, number))

    @app.get("/frames/<int:number>/<int:frame>.jpg")
    def frame_of_stretch(number: int, frame: int) -> Response:
        (sheet, area), results = review.place(SAMPLE, number), review.results
        frames = views.stretch_frames(results, sheet, area[0], area[2]) if isinstance(results, TrackedResults) else []
        return _picture(frames[frame][1]) if frame < len(frames) else abort(404)

    @app.post("/api/teaching/<any(teach, apply, stop):action>")
    def teaching(action: str) -> dict[str, Any]:
        with review.lock:
            getattr(teacher, action)(*(_sent(minutes=float) if action == "teach" else ()))
            return {"state": state()}

    return app
