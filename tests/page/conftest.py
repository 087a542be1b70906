import shutil

import numpy as np
import polars as pl
import pytest
from page.page_object import PHONE, PageObject
from playwright.sync_api import expect, sync_playwright

import evenhand as eh

# The first request may wait for kernels to compile. A passing check never waits this long.
TIMEOUT_MS = 60_000
TOKEN = "a-token-for-these-tests"
expect.set_options(timeout=TIMEOUT_MS)


# Not session-scoped: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("install chromium to test the page")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_profile(browser):
    """Open a URL in a new browser profile, which shares no storage with the others.

    A script error, a violation of the content security policy, or a request to another host
    fails the test.
    """
    contexts, errors = [], []

    def open_url(url, viewport=PHONE, **options):
        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                errors.append(message.text)

        def check_request(request):
            if not request.url.removeprefix("blob:").startswith(url.partition("#")[0]):
                errors.append(request.url)

        contexts.append(browser.new_context(viewport=viewport, **options))
        contexts[-1].set_default_timeout(TIMEOUT_MS)
        page = contexts[-1].new_page()
        page.on("console", check_message)
        page.on("request", check_request)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(url)
        return PageObject(page)

    yield open_url
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="session")
def poll_server(serve):
    """A server with no model, and with an operator's token."""
    server = serve(EVENHAND_TOKEN=TOKEN)
    server.token = TOKEN
    return server


@pytest.fixture(scope="session")
def model_server(serve, tmp_path_factory):
    """A server with a model of ratings. Even users like even items, which are comedies."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((120, 60)) < 0.4)
    ratings = np.where(users % 2 == items % 2, 4, 1) + random.integers(0, 2, len(users))
    titles = [f"Film {item} ({1950 + item})" for item in range(57)]
    titles += ["<img src=x onerror=alert(1)> (1990)", "Harbour (1961)", "Harbour (1995)"]
    catalog = {"item": range(60), "title": titles, "genres": ["Comedy", "Horror"] * 30}
    table = pl.DataFrame({"user": users, "item": items, "rating": ratings})
    path = tmp_path_factory.mktemp("page") / "films.evenhand"
    eh.fit(table, items=pl.DataFrame(catalog)).save(path)
    return serve(path)


@pytest.fixture
def create_room():
    """Create a room over HTTP, and return its host link and its invitation link."""

    def create_links(server, options=()):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        body = {"name": "Friday", "mode": "poll" if options else "ratings"}
        room = server.client.post("/v1/rooms", json=body, headers=headers).json()
        if options:
            headers = {"Authorization": f"Bearer {room['host_token']}"}
            path = f"/v1/rooms/{room['id']}/options"
            server.client.put(path, json={"add": options}, headers=headers).raise_for_status()
        prefix = f"{server.url}/#room={room['id']}"
        return [f"{prefix}&{role}={room[f'{role}_token']}" for role in ("host", "invite")]

    return create_links
