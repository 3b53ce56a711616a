// The form for the title, licence and credits with which a Camtrap DP package is published.

import { button, card, choice, field, form, h, show, toast } from "../lib/dom.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";
import { protectForm } from "../lib/unsaved.js";

/** @import { Contributor, ContributorResponse, PublicationRequest } from "api-types" */

const LICENSES = [
  ["", "Not set"],
  ["CC0-1.0", "CC0: any use"],
  ["CC-BY-4.0", "CC BY: any use, with credit"],
  ["CC-BY-NC-4.0", "CC BY-NC: non-commercial use, with credit"],
];
const SAMPLING_DESIGNS = [
  ["", "Not set"],
  ["simpleRandom", "Random locations"],
  ["systematicRandom", "A regular grid with a random start"],
  ["clusteredRandom", "Random clusters"],
  ["experimental", "Chosen to compare treatments"],
  ["targeted", "Chosen for target species"],
  ["opportunistic", "Opportunistic"],
];
const ROLES = [
  ["contact", "Contact"],
  ["principalInvestigator", "Principal investigator"],
  ["rightsHolder", "Rights holder"],
  ["publisher", "Publisher"],
  ["contributor", "Contributor"],
];

/**
 * @param {AbortSignal} signal Aborts when the user leaves the page.
 * @returns {Promise<HTMLElement>}
 */
export async function createPublicationCard(signal) {
  const container = h("div");

  async function load() {
    const { version, ...stored } = await fetchJson("GET /api/publication");
    const contributorList = h(".stack", stored.contributors.map(createContributorRow));
    const addContributor = () => {
      const role = contributorList.children.length ? "contributor" : "contact";
      contributorList.append(createContributorRow({ name: "", role, email: null, organization: null }));
      contributorList.lastElementChild.querySelector("input").focus();
    };
    /** @param {Omit<PublicationRequest, "version">} values */
    const save = async ({ title, description, license, sampling_design }) => {
      const contributors = [...contributorList.children].map(readContributorRow);
      const body = { version, title, description: description ?? "", license, sampling_design, contributors };
      await mutate("PUT /api/publication", { body, refresh: load });
      toast("Saved.");
    };
    const element = form(
      save,
      h("p.muted", "Camtrap DP exports publish these as they are, so leave secret locations out."),
      field("Title", { name: "title", value: stored.title, required: true, maxLength: 200 }),
      h(
        "label",
        "Description",
        h("textarea.description", { name: "description", rows: 3, maxLength: 5000 }, stored.description),
      ),
      h(
        ".fields",
        choice("Licence", LICENSES, stored.license, { name: "license" }),
        choice("Sampling design", SAMPLING_DESIGNS, stored.sampling_design, { name: "sampling_design" }),
      ),
      contributorList,
      stored.missing.length > 0 && h("p.notice", `GBIF still needs: ${stored.missing.join(", ")}.`),
      h(".row", h("button.primary", "Save"), button("Add a contributor", addContributor)),
    );
    show(container, protectForm(signal, element));
  }

  await load();
  return card("Details for publishing", container);
}

/** @param {ContributorResponse} contributor */
function createContributorRow({ name, role, email, organization }) {
  const remove = () => {
    row.dispatchEvent(new Event("input", { bubbles: true })); // marks the form as edited
    row.remove();
  };
  /** @type {HTMLElement} */
  const row = h(
    ".fields.contributor",
    field("Contributor", { name: "name", value: name, required: true, maxLength: 200 }),
    choice("Role", ROLES, role, { name: "role" }),
    field("Email", { name: "email", type: "email", value: email }),
    field("Organisation", { name: "organization", value: organization, maxLength: 200 }),
    button("Remove", remove),
  );
  return row;
}

/**
 * @param {Element} row
 * @returns {Contributor}
 */
function readContributorRow(row) {
  const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (row.querySelectorAll("[name]"));
  const entries = [...inputs].map((input) => [input.name, input.value || null]);
  return Object.fromEntries(entries);
}
