"""The controls of the Devices page."""

import spoorkit
from tests.support.controls import Control, fill_dialog
from tests.support.webhook_receiver import serve_webhook

HUB = "http://127.0.0.1:1"
state = {}
"""Holds the mock receiver."""


def create_project(directory, request):
    spoorkit.add_model(request.getfixturevalue("toy_pack"))
    spoorkit.create_project(directory)
    context = serve_webhook()
    state["receiver"] = context.__enter__()
    request.addfinalizer(lambda: context.__exit__(None, None, None))


def add_device(api, name="gate"):
    api.json("POST", "devices", {"name": name, "hub": HUB, "latitude": 1, "longitude": 2})


def move_device(api):
    device = api.read("devices")["devices"][0]
    api.json("PUT", "devices/1", {"name": "gate", "latitude": 3, "longitude": 4, "version": device["version"]})


def read_devices(api):
    return [
        (device["name"], f"{device['latitude']:g}, {device['longitude']:g}", bool(device["assigned"]))
        for device in api.read("devices")["devices"]
    ]


def read_device_rows(page):
    script = """rows => rows.map(row => [...["strong", "p"].map(tag => row.querySelector(tag).textContent),
                                         row.textContent.includes("Assigned")])"""
    return [tuple(row) for row in page.locator(".devices tbody tr").evaluate_all(script)]


def count_log_entries(api, action):
    return sum(entry["action"] == action for entry in api.read("audit"))


def open_dialog(opener, action, values=()):
    def prepare(page):
        page.get_by_text(opener, exact=True).first.click()
        return fill_dialog(page, action, values)

    return prepare


def add_webhook(api, name="hare"):
    api.json("POST", "webhooks", {"url": state["receiver"].url, "species": [name]})


def add_two_webhooks(api):
    state["receiver"].accepted.clear()
    add_webhook(api)
    add_webhook(api, "bird")


def edit_webhook(api):
    api.json("PUT", "webhooks/1", {"species": ["aves"], "version": api.read("webhooks")[0]["version"]})


def read_webhooks(api):
    return [", ".join(webhook["species"]) for webhook in api.read("webhooks")]


def read_webhook_rows(page):
    return page.locator(".webhooks td:nth-child(3) p:first-child").all_inner_texts()


GATE, MOVED_GATE = ("gate", "1, 2", False), ("gate", "3, 4", False)
DEVICE = {
    "source": "devices/dialogs.js",
    "address": "devices",
    "seed": add_device,
    "read_screen": read_device_rows,
    "read_database": read_devices,
    "edit_concurrently": move_device,
    "expected_after_edit": [MOVED_GATE],
}
WEBHOOK = {
    "source": "devices/webhooks.js",
    "address": "devices",
    "seed": add_two_webhooks,
    "read_screen": read_webhook_rows,
    "read_database": read_webhooks,
    "edit_concurrently": edit_webhook,
    "expected_after_edit": ["aves", "bird"],
}
CONTROLS = [
    Control(
        **DEVICE | {"expected_after_edit": [MOVED_GATE, ("dam", "5, 6", False)]},
        name="add_device",
        route="POST /api/devices",
        prepare=open_dialog("Add a device…", "Add", {"Name": "dam", "Latitude": "5", "Longitude": "6"}),
        expected=[GATE, ("dam", "5, 6", False)],
        conflicts=False,
    ),
    Control(
        **DEVICE,
        name="edit_device",
        route="PUT /api/devices/{number}",
        prepare=open_dialog("Edit…", "Save", {"Name": "dam", "Site": "dam", "Latitude": "5"}),
        expected=[("dam", "5, 2", False)],
    ),
    Control(
        **DEVICE,
        name="assign_model",
        route="POST /api/devices/models",
        prepare=open_dialog("Model…", "Assign"),
        expected=[("gate", "1, 2", True)],
    ),
    Control(
        **DEVICE
        | {
            "read_screen": lambda page: page.get_by_text("Set up gate").count(),
            "read_database": lambda api: count_log_entries(api, "replace device credential"),
            "expected_after_edit": 0,
        },
        name="replace_credential",
        route="POST /api/devices/{number}/credential",
        prepare=open_dialog("New device.toml…", "Replace"),
        expected=1,
    ),
    Control(
        **DEVICE,
        name="remove_device",
        route="DELETE /api/devices/{number}",
        prepare=open_dialog("Remove…", "Remove"),
        expected=[],
    ),
    Control(
        **WEBHOOK | {"expected_after_edit": ["aves", "bird", "felidae"]},
        name="add_webhook",
        route="POST /api/webhooks",
        prepare=open_dialog("Add a webhook…", "Add", {"Address": HUB, "Species": "felidae"}),
        expected=["hare", "bird", "felidae"],
        conflicts=False,
    ),
    Control(
        **WEBHOOK,
        name="edit_webhook",
        route="PUT /api/webhooks/{number}",
        prepare=open_dialog("Edit…", "Save", {"Species": "felidae"}),
        expected=["felidae", "bird"],
    ),
    Control(
        **WEBHOOK,
        name="remove_webhook",
        route="DELETE /api/webhooks/{number}",
        prepare=open_dialog("Remove…", "Remove"),
        expected=["bird"],
    ),
    Control(
        **WEBHOOK
        | {
            "read_screen": lambda page: page.locator("#toast:visible", has_text="was accepted").count(),
            "read_database": lambda api: len(state["receiver"].accepted),
            "expected_after_edit": 0,
        },
        name="test_webhook",
        route="POST /api/webhooks/{number}/test",
        prepare=lambda page: page.get_by_text("Test", exact=True).first,
        expected=1,
    ),
]
