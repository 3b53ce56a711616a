"""Describes the controls that change data, and drives them in a browser. tests/hub/controls holds one module a page."""

import re
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import uvicorn
from playwright.sync_api import Error as PlaywrightError

from spoorkit.hub.app import create_app
from spoorkit.hub.context import Hub
from spoorkit.hub.guard import csrf_token
from spoorkit.project import accounts
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import SQLITE, Project
from tests.support.services import LAPTOP
from tests.support.survey import PASSWORD, Client

TIMEOUT_S = 20


@dataclass(frozen=True, kw_only=True)
class Control:
    """One control that changes data. The browser's user is the admin `alice`; `api` is a Client of the admin `bob`."""

    name: str
    source: str
    """The file under hub/static that calls `mutate`."""
    route: str
    """As that call spells it."""
    address: str
    """What follows `#/`, or a path that starts with `/`."""
    prepare: Callable
    """`prepare(page)` waits for the page and fills in what is needed. It returns the button as a Locator, or else a
    function that presses the key or changes the field."""
    read_screen: Callable
    """`read_screen(page)` returns what the page shows of the data, without waiting. Must equal `read_database`."""
    read_database: Callable
    """`read_database(api)` returns the same from the server."""
    expected: object
    """Their value after the change has been made once."""
    edit_concurrently: Callable
    """`edit_concurrently(api)` changes the same data, after `prepare`."""
    expected_after_edit: object
    """Their value after that edit and then the control."""
    conflicts: bool = True
    """Whether the control must then show an error."""
    seed: Callable = lambda api: None
    """`seed(api)` adds data before the page opens. The database is restored after each case; files are not."""


class WebApp:
    """A server in this process and one browser tab, on a project whose database `reset` restores."""

    def __init__(self, project, browser, port):
        self.project, self.port, self.errors, self.is_clean = project, port, [], False
        self.app = create_app(Hub(project, Snapshots(project), None))
        for name in ("alice", "bob"):
            accounts.add_user(project, accounts.User(name, "admin"), PASSWORD, "owner")
        self._token = accounts.start_session(project, "alice")
        self.api = Client(self.app, base_url="http://localhost")
        self.api.cookies["spoorkit-session-0"] = token = accounts.start_session(project, "bob")
        self.api.headers["X-CSRF-Token"] = csrf_token(token)
        self._saved = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(project.folder / SQLITE)) as database:
            database.backup(self._saved)
        self.page = browser.new_context(viewport=LAPTOP, base_url=f"http://127.0.0.1:{port}").new_page()
        # This keeps interception on. Switching it off and on between cases could race with a case's first request.
        self.page.context.route("**/never-requested", lambda call: call.abort())
        self.page.set_default_timeout(TIMEOUT_S * 1000)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", lambda line: re.match(r"\w+Error:", line.text) and self.errors.append(line.text))
        self.page.on("dialog", lambda dialog: dialog.accept())

    def reset(self):
        """Leave the page and restore the database. The app is loaded again only after a failure, which is slow."""
        self.page.unroute_all()
        if not (self.is_clean and self.page.evaluate(_LEAVE_PAGE)):
            self.page.goto("about:blank")
        self.is_clean = False
        self.app.state.hub.tasks.stop()
        self.wait_until(lambda: self.app.state.hub.tasks.progress.state != "running")
        with closing(sqlite3.connect(self.project.folder / SQLITE, timeout=TIMEOUT_S)) as database:
            self._saved.backup(database)
        self.app.state.hub = Hub(self.project, Snapshots(self.project), None)
        cookies = {"session": self._token, "csrf": csrf_token(self._token)}
        url = f"http://127.0.0.1:{self.port}"
        self.page.context.add_cookies(
            [{"name": f"spoorkit-{name}-{self.port}", "value": value, "url": url} for name, value in cookies.items()]
        )
        self.errors.clear()

    def open(self, address):
        self.page.goto(address if address.startswith("/") else f"/#/{address}")
        return self.page

    def intercept(self, route, handler):
        """Pass the requests for `route` to `handler`, as Playwright routes."""
        method, template = route.split()
        path = re.compile(re.sub(r"\{\w+\}", "[^/?]+", template) + r"(\?|$)")
        self.page.route(path, lambda call: handler(call) if call.request.method == method else call.fallback())

    def read_error(self):
        """Return the error message on screen, or an empty string."""
        self.page.wait_for_load_state()
        return "".join(self.page.locator(":is(#toast.failed, [role=alert]):visible").all_inner_texts())

    def is_busy(self):
        return self.page.locator("button[aria-disabled=true]").count() > 0

    def wait_until(self, predicate, describe=lambda: ""):
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            with suppress(PlaywrightError):  # the page is navigating
                if predicate():
                    return
            assert time.monotonic() < deadline, (describe(), self.read_error(), self.errors)
            self.page.wait_for_timeout(30)


_LEAVE_PAGE = """async () => {
  if (location.pathname !== "/") return false;
  const { values, setFilters } = await import("/static/lib/filters.js");
  setFilters(Object.fromEntries(Object.keys(values).map((name) => [name, ""])));
  const oldMain = document.querySelector("main");
  location.hash = `#/account/${Math.random()}`;
  while (oldMain.isConnected) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    const button = document.querySelector("dialog[open] button.primary");
    if (button?.textContent === "Discard") button.click();
  }
  return (document.getElementById("toast").hidden = true);
}"""


@contextmanager
def serve_web_app(directory, browser):
    with Project.open(directory, create=True) as project, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        web_app = WebApp(project, browser, listener.getsockname()[1])
        server = uvicorn.Server(uvicorn.Config(web_app.app, lifespan="off", log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with web_app.api:
                yield web_app
        finally:
            web_app.app.state.hub.tasks.stop()
            web_app.page.context.close()
            server.should_exit = True
            thread.join()


def read_column(page, index, within="main"):
    """Return the text of column `index` of the table rows inside the selector `within`."""
    return page.locator(f"{within} tbody td:nth-child({index + 1})").all_inner_texts()


def fill_dialog(page, button_name, values=()):
    """Fill the open dialog's fields by label, and return its button."""
    dialog = page.get_by_role("dialog")
    for label, value in dict(values).items():
        dialog.get_by_label(label).first.fill(value)
    return dialog.get_by_role("button", name=button_name, exact=True)


def click_in_row(page, row_text, button_text):
    page.locator("tbody tr", has_text=row_text).locator("button", has_text=re.compile(f"^{button_text}")).first.click()
