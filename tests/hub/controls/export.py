"""The controls of the Export page."""

from tests.support.controls import Control

# Default values are what the form was drawn with, and unsaved typing does not change them.
READ_FORM = """() => [
  document.querySelector("[name=title]")?.defaultValue,
  document.querySelector("[name=license] [selected]")?.value,
  [...document.querySelectorAll("[name=name]")].map((input) => input.defaultValue).filter(Boolean),
]"""


def read_publication(api):
    stored = api.read("publication")
    return [stored["title"], stored["license"] or "", [contributor["name"] for contributor in stored["contributors"]]]


def prepare_publication(page):
    page.get_by_label("Title").fill("Foxes")
    page.get_by_label("Licence").select_option("CC-BY-4.0")
    page.get_by_text("Add a contributor").click()
    page.locator("[name=name]").fill("Wildlife Trust")
    return page.get_by_role("button", name="Save")


CONTROLS = [
    Control(
        name="publication",
        source="export/publication.js",
        route="PUT /api/publication",
        address="export",
        prepare=prepare_publication,
        read_screen=lambda page: page.evaluate(READ_FORM),
        read_database=read_publication,
        expected=["Foxes", "CC-BY-4.0", ["Wildlife Trust"]],
        edit_concurrently=lambda api: api.json(
            "PUT", "publication", {"version": api.read("publication")["version"], "title": "Deer"}
        ),
        expected_after_edit=["Deer", "", []],
    )
]
