"""The controls of the Review page. Event 1 is two photos of a red fox, and the survey has six events."""

from tests.support.controls import Control

FOX, WOLF = "red fox", "grey wolf"


def read_review(page):
    """Return the events to go and, while event 1 is on screen, its label and count."""
    return page.evaluate("""() => {
      const isShown = document.querySelector(".review").dataset.event === "1";
      const finding = isShown ? document.querySelector(".finding") : null;
      const label = finding?.querySelector("strong").textContent ?? null;
      const count = +finding?.querySelector("[name=count]")?.value || null;
      return [parseInt(document.querySelector(".panel .row .muted").textContent), label, count];
    }""")


def read_event(api):
    rows = [row for row in api.read("events/1")["observations"] if row["status"] != "rejected"]
    count = None if rows[0]["kind"] == "blank" else rows[-1]["count"] or 1
    return [api.read("queue/length"), rows[0]["label"], count]


def read_after_accepting(api):
    """The page moves on from an event that alice has accepted."""
    state = read_event(api)
    return [state[0], None, None] if api.read("events/1")["observations"][0]["reviewer"] == "alice" else state


def relabel_as_wolf(api):
    api.review(*({"id": row["id"], "label": WOLF} for row in api.read("events/1")["observations"]))


def find_button(page, text):
    page.locator(".finding").wait_for()
    return page.locator(".review button", has_text=text)


def prepare_species(page):
    def choose_deer():
        page.get_by_placeholder("Change species").fill("red deer")
        page.keyboard.press("Enter")

    page.locator(".finding").wait_for()
    return choose_deer


def prepare_count(page):
    page.locator(".finding").wait_for()
    return lambda: page.keyboard.press("3")


def prepare_undo(page):
    find_button(page, "Not there").click()
    page.locator(".finding", has_text="blank").wait_for()
    return find_button(page, "Undo")


def build_detail_control(name, value, trigger):
    """A control that sets the field `name` of the fox. `trigger(page)` operates it."""

    def prepare(page):
        page.locator(".finding").wait_for()
        return lambda: trigger(page)

    def read_screen(page):
        return page.evaluate(f"document.querySelector('.finding [name={name}]')?.value ?? null")

    readers = {
        "read_screen": read_screen,
        "read_database": lambda api: api.read("events/1")["observations"][0][name] or "",
        "expected_after_edit": "",
    }
    return Control(**EVENT | readers, name=name, prepare=prepare, expected=value)


def type_individual(page):
    page.locator(".finding [name=individual]").fill("Rex")
    page.keyboard.press("Enter")


EVENT = {
    "source": "lib/observations.js",
    "route": "POST /api/reviews",
    "address": "review/1",
    "read_screen": read_review,
    "read_database": read_event,
    "edit_concurrently": relabel_as_wolf,
    "expected_after_edit": [5, WOLF, 1],
}
ACCEPTING = EVENT | {"read_database": read_after_accepting, "expected": [5, None, None]}
COUNT_OF_TWO = {"event": 1, "label": FOX, "count": 2}
CONTROLS = [
    build_detail_control("sex", "female", lambda page: page.keyboard.press("f")),
    build_detail_control("individual", "Rex", type_individual),
    Control(**ACCEPTING, name="accept", prepare=lambda page: find_button(page, "Accept")),
    Control(**ACCEPTING, name="blank", prepare=lambda page: find_button(page, "Blank")),
    Control(**EVENT, name="species", prepare=prepare_species, expected=[5, "red deer", 1]),
    Control(
        **EVENT, name="not_there", prepare=lambda page: find_button(page, "Not there"), expected=[5, "blank", None]
    ),
    Control(
        **EVENT | {"edit_concurrently": lambda api: api.review(COUNT_OF_TWO), "expected_after_edit": [6, FOX, 2]},
        name="count",
        prepare=prepare_count,
        expected=[6, FOX, 3],
    ),
    Control(
        **EVENT
        | {
            "route": "POST /api/reviews/{review_id}/undo",
            "edit_concurrently": lambda api: api.review(
                *({"id": row["id"], "label": WOLF} for row in api.rows(kind="blank") if row["event"] == 1)
            ),
        },
        name="undo",
        prepare=prepare_undo,
        expected=[6, FOX, 1],
    ),
]
