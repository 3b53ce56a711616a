// The webhooks, and the dialogs that add, edit and remove one.

import { ask, button, card, checkbox, choice, field, h, plural, show, toast } from "../lib/dom.js";
import { commaList, createStackedTable, plainText } from "../lib/field.js";
import { mutate } from "../lib/mutation.js";

/** @import { NewWebhookRequest, WebhookResponse } from "api-types" */
/** @typedef {Omit<NewWebhookRequest, "species"> & { species: string | null }} FormValues */

const FORMATS = { auto: "Choose by the address", slack: "Slack", discord: "Discord", json: "JSON" };

/** @param {WebhookResponse} [webhook] */
const createTriggerFields = (webhook) => [
  field("Species or groups, by common or Latin name, with commas between", {
    name: "species",
    value: webhook?.species.join(", "),
    placeholder: "e.g. red fox, Felidae, bird",
  }),
  checkbox("A person", { name: "people", checked: webhook?.people }),
  field("A device that is silent for this many hours", {
    name: "silent_hours",
    type: "number",
    step: "any",
    value: webhook?.silent_hours,
  }),
];

/** @param {WebhookResponse} webhook */
function describeTriggers({ species, people, silent_hours, warnings }) {
  const triggers = [...species, people && "people", silent_hours && `${+silent_hours.toFixed(2)} h of silence`];
  return [h("p", triggers.filter(Boolean).join(", ")), warnings?.map((warning) => h("p.notice", warning))];
}

/** @param {WebhookResponse} webhook */
const describeAddress = ({ address, body_format, problem, waiting }) => [
  h("p", address, " ", h("span.muted", FORMATS[body_format])),
  problem && h("p.problem", `The last call failed. ${problem}`),
  waiting > 0 && h("p.muted", `${plural(waiting, "call")} waiting.`),
];

/**
 * Return the card, and the function that draws the hub's list in it.
 * @param {() => Promise<unknown>} refresh Fetches that list and draws it.
 */
export function createWebhookCard(refresh) {
  const askToAdd = () =>
    ask(
      "Add a webhook",
      "Add",
      (/** @type {FormValues} */ values) =>
        mutate("POST /api/webhooks", { body: { ...values, species: commaList(values.species) }, refresh }),
      field("Address", { name: "url", type: "url", required: true, placeholder: "https://" }),
      choice("Message format", Object.entries(FORMATS), "auto", { name: "body_format" }),
      createTriggerFields(),
      plainText(),
      h("p.muted", "It is sent a rounded position and the numbers of sites and devices, not their names."),
    );

  /** @param {WebhookResponse} webhook */
  function createButtons(webhook) {
    const { number, version, address } = webhook;
    const params = { number };
    async function sendTestCall() {
      const problem = await mutate("POST /api/webhooks/{number}/test", { params, body: { version }, refresh });
      toast(problem ? `The test call failed. ${problem}` : "The test call was accepted.", Boolean(problem));
    }
    /** @param {FormValues} values */
    const save = (values) =>
      mutate("PUT /api/webhooks/{number}", {
        params,
        body: { ...values, species: commaList(values.species), version },
        refresh,
      });
    const remove = () => mutate("DELETE /api/webhooks/{number}", { params, body: { version }, refresh });
    const warning = `${address} will get no more calls, including any that are waiting.`;
    return h(
      ".row",
      button("Test", sendTestCall),
      button("Edit…", () => ask(`Edit webhook ${number}`, "Save", save, createTriggerFields(webhook))),
      button("Remove…", () => ask(`Remove webhook ${number}?`, "Remove", remove, h("p", warning))),
    );
  }

  const list = h(".webhooks");
  const columns = [
    ["No.", (/** @type {WebhookResponse} */ webhook) => webhook.number, "number"],
    ["Address", describeAddress, "text"],
    ["Called for", describeTriggers, "text"],
    ["", createButtons, "actions"],
  ];
  const emptyText = "None yet. A webhook tells Slack, Discord or another service when a species or a person is seen.";
  return {
    element: card("Webhooks", list, h(".row", button("Add a webhook…", askToAdd))),
    /** @param {WebhookResponse[]} webhooks */
    draw: (webhooks) => show(list, webhooks.length ? createStackedTable(columns, webhooks) : h("p.muted", emptyText)),
  };
}
