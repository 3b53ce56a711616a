"""The controls of the Identify page. The queue is two unclassified photos of cat 3, whom the pack knows, then cat 5."""

import spoorkit
from tests.support.controls import Control, fill_dialog
from tests.support.named_animals import DAY_S, import_coats, read_names, set_names


def create_project(directory, request):
    spoorkit.add_model(request.getfixturevalue("spots_pack"))
    import_coats(directory, (3, 0), (3, 1), (5, DAY_S))


def read_queue(page):
    """Return the number of events in the queue, and of frames in the group on screen."""
    return page.evaluate("""() => [
      +document.querySelector(":not([aria-busy]) > .identify .asked > p.muted")?.textContent.split(" ")[2] || null,
      document.querySelectorAll(".pooled button").length || 1,
    ]""")


def create_database_reader(name):
    def read_database(api):
        names = [individual for _, individual in read_names(api)]
        assert names in ([None] * 3, [name, name, None], ["Bob's", None, None])
        group = api.read("identify", model="spots")
        return [group["event_count"], len(group["frames"])]

    return read_database


def find_confirm_button(page):
    return page.locator(".candidate", has_text="cat 3").get_by_role("button")


def prepare_dialog(page, button_name, name):
    page.get_by_role("button", name=button_name).click()
    return fill_dialog(page, "Save", {"Name": name})


def create_control(name, individual, prepare):
    return Control(
        name=name,
        source="pages/identify.js",
        route="POST /api/identify",
        address="identify",
        prepare=prepare,
        read_screen=read_queue,
        read_database=create_database_reader(individual),
        expected=[1, 1],
        edit_concurrently=lambda api: set_names(api, ("leopard", "Bob's")),
        expected_after_edit=[2, 1],
    )


CONTROLS = [
    create_control("confirm", "cat 3", find_confirm_button),
    create_control("new_animal", "Zuri", lambda page: prepare_dialog(page, "New animal", "Zuri")),
    create_control("other_animal", "cat 8", lambda page: prepare_dialog(page, "Other animal", "CAT 8")),
]
