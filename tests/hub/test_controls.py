"""Every control that changes data, through a double click, a failed request, a lost reply and a concurrent edit.

Each module of tests/hub/controls has a list `CONTROLS`. It may define `create_project(directory, request)`, which runs
once with a new SPOORKIT_HOME; without one, it gets the small survey.
"""

import importlib
from pathlib import Path

import pytest
from sqlalchemy import func, select

from spoorkit.project.schema.records import stored_responses
from tests.support.controls import serve_web_app
from tests.support.survey import fill, make_card

MODULES = {
    path.stem: importlib.import_module(f"tests.hub.controls.{path.stem}")
    for path in sorted((Path(__file__).parent / "controls").glob("*.py"))
}


def create_survey(directory, request):
    fill(directory, make_card(directory.parent / "card"), request.getfixturevalue("toy_pack"))


@pytest.fixture(scope="module")
def web_app(request, browser, tmp_path_factory):
    directory = tmp_path_factory.mktemp("controls")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOORKIT_HOME", str(directory / "home"))
        getattr(MODULES[request.param], "create_project", create_survey)(directory / "project", request)
        with serve_web_app(directory / "project", browser) as app:
            yield app


def activate(trigger):
    trigger() if callable(trigger) else trigger.click()


def wait_for_state(app, control, expected):
    def read_state():
        return control.read_screen(app.page), control.read_database(app.api)

    app.wait_until(lambda: not app.is_busy() and control.read_screen(app.page) == expected, read_state)
    app.wait_until(lambda: control.read_database(app.api) == expected, read_state)


def count_changes(app):
    with app.project.read() as db:
        return db.scalar(select(func.count()).select_from(stored_responses))


def run_double_click(app, control, trigger):
    """A second click while the request is in flight, and one after the reply, on whatever is then under the pointer."""
    held_calls, initial_count = [], count_changes(app)
    app.intercept(control.route, lambda call: call.fallback() if held_calls else held_calls.append(call))
    activate(trigger)
    app.wait_until(lambda: held_calls)
    if callable(trigger):
        trigger()
    else:
        assert app.is_busy() or trigger.is_disabled()
        app.page.mouse.down(click_count=2)
        app.page.mouse.up(click_count=2)
    held_calls[0].fallback()
    wait_for_state(app, control, control.expected)
    if not callable(trigger):
        app.page.mouse.down(click_count=2)
        app.page.mouse.up(click_count=2)
        wait_for_state(app, control, control.expected)
        assert count_changes(app) == initial_count + 1
    assert not app.read_error()


def run_failed_request(app, control, trigger):
    initial_state = control.read_database(app.api)
    assert initial_state != control.expected
    is_offline = True
    app.intercept(control.route, lambda call: call.abort() if is_offline else call.fallback())
    activate(trigger)
    app.wait_until(app.read_error, lambda: (control.read_screen(app.page), control.read_database(app.api)))
    wait_for_state(app, control, initial_state)
    is_offline = False
    activate(trigger)
    wait_for_state(app, control, control.expected)


def run_lost_reply(app, control, trigger):
    keys, initial_count = [], count_changes(app)

    def lose_first_reply(call):
        keys.append(call.request.headers["idempotency-key"])
        if len(keys) > 1:
            return call.fallback()
        call.fetch()
        return call.abort()

    app.intercept(control.route, lose_first_reply)
    activate(trigger)
    app.wait_until(lambda: len(keys) > 1)
    wait_for_state(app, control, control.expected)
    assert (len(set(keys)), count_changes(app), app.read_error()) == (1, initial_count + 1, "")


def run_concurrent_edit(app, control, trigger):
    control.edit_concurrently(app.api)
    with app.page.expect_response(lambda response: "idempotency-key" in response.request.headers):
        activate(trigger)
    app.wait_until(lambda: bool(app.read_error()) == control.conflicts)
    wait_for_state(app, control, control.expected_after_edit)
    assert bool(app.read_error()) == control.conflicts


SCENARIOS = [run_double_click, run_failed_request, run_lost_reply, run_concurrent_edit]
CASES = [
    pytest.param(name, control, scenario, id=f"{name}-{control.name}-{scenario.__name__.removeprefix('run_')}")
    for name, module in MODULES.items()
    for control in module.CONTROLS
    for scenario in SCENARIOS
]


# Without `scope`, the parameters would make `web_app` function-scoped, and each case would build its own project.
@pytest.mark.parametrize(("web_app", "control", "scenario"), CASES, indirect=["web_app"], scope="module")
def test_the_screen_matches_the_database(web_app, control, scenario):
    web_app.reset()
    control.seed(web_app.api)
    trigger = control.prepare(web_app.open(control.address))
    if not callable(trigger):
        trigger.wait_for()
    scenario(web_app, control, trigger)
    assert web_app.errors == []
    web_app.is_clean = True
