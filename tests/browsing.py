from pathlib import Path

HOSTILE = "=<img src=x onerror=alert(1)></script>&"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1280, "height": 720}}


def open_page(browser, path, **options):
    """Offline. Also returns whatever it requests, alerts or fails with."""
    page, events = browser.new_page(offline=True, **options), []
    for kind in ("pageerror", "dialog", "console"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on(
        "request", lambda request: None if request.url.startswith(("file:", "data:")) else events.append(request.url)
    )
    page.set_default_timeout(15_000)
    page.goto(Path(path).resolve().as_uri())
    return page, events
