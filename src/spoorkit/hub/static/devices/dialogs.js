// The dialogs that add, edit and remove a device, replace its credential, and assign a model.

import { ask, button, checkbox, choice, field, h, plural, toast } from "../lib/dom.js";
import { commaList, plainText } from "../lib/field.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";

/** @import { ConfigResponse, DeviceResponse, EditDeviceRequest, NewDeviceRequest } from "api-types" */
/** @typedef {() => Promise<unknown>} Refresh */
/** @typedef {Omit<NewDeviceRequest, "priority"> & { priority: string | null }} FormValues */

/** @param {DeviceResponse} [device] */
const createSettingsFields = (device) => [
  h(
    ".fields.halves",
    field("Name", { name: "name", required: true, value: device?.name }),
    field("Site, if not its name", { name: "site", value: device?.site }),
    field("Latitude", { name: "latitude", type: "number", step: "any", value: device?.latitude }),
    field("Longitude", { name: "longitude", type: "number", step: "any", value: device?.longitude }),
  ),
];

/** @param {string} hub */
const createConfigFields = (hub) => [
  field("Address that it sends to: this hub, or a broker", { name: "hub", required: true, value: hub }),
  field("Species to send first, with commas between", { name: "priority" }),
  checkbox("Leave the pictures of blanks on the device", { name: "keep_blanks" }),
  plainText(),
];

/**
 * Download `device.toml`, and say what to do with it.
 * @param {string} name
 * @param {string} hub
 * @param {ConfigResponse} response
 */
function showSetup(name, hub, { config, warnings }) {
  const href = URL.createObjectURL(new Blob([config], { type: "application/toml" }));
  const link = h("a.button", { href, download: "device.toml" }, "Download again");
  const isLoopback = /^\w+:\/\/([^/]*@)?(localhost|127\.|\[::1\])/.test(hub);
  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove() },
    h(
      ".stack",
      h("h2", `Set up ${name}`),
      h(
        "ol.steps",
        h("li", "Copy device.toml from your downloads to the device: the computer beside the camera."),
        hub.startsWith("mqtt") &&
          h("li", "On the hub, run ", h("code", "spoorkit devices broker"), " again and reload the broker."),
        h(
          "li",
          "Install spoorkit on the device and run this, where FOLDER is where the camera saves its files:",
          h("pre", "spoorkit field watch FOLDER --config device.toml"),
        ),
        h("li", "Its last contact then shows here. Press “Model…” to have it name species."),
      ),
      warnings.map((warning) => h("p.notice", `Species to send first: ${warning}`)),
      isLoopback && h("p.notice", `${hub} reaches the hub only from the hub's own computer.`),
      h("p.muted", "The file is the device's credential: keep it secret. If it is lost, press “New device.toml…”."),
      h(
        ".row",
        button("Done", () => dialog.close(), { class: "primary" }),
        link,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  link.click();
}

/** @param {Refresh} refresh */
export function askToAddDevice(refresh) {
  /** @param {FormValues} values */
  async function addDevice(values) {
    const body = { ...values, priority: commaList(values.priority) };
    showSetup(values.name, values.hub, await mutate("POST /api/devices", { body, refresh }));
  }
  ask("Add a device", "Add", addDevice, createSettingsFields(), createConfigFields(location.origin));
}

/**
 * @param {DeviceResponse} device
 * @param {Refresh} refresh
 */
export function askToEditDevice(device, refresh) {
  /** @param {EditDeviceRequest} values */
  async function saveDevice(values) {
    const options = { params: { number: device.number }, body: { ...values, version: device.version }, refresh };
    const movedCount = await mutate("PUT /api/devices/{number}", options);
    toast(values.correct_earlier ? `Saved, and moved ${plural(movedCount, "capture")}.` : "Saved.");
  }
  ask(
    `Edit ${device.name}`,
    "Save",
    saveDevice,
    createSettingsFields(device),
    device.capture_count > 0 &&
      checkbox("The old position was wrong or missing: correct its earlier captures too", { name: "correct_earlier" }),
    h("p.muted", "A new site or position applies to the captures that arrive from now on. GPS tags come first."),
  );
}

/**
 * @param {DeviceResponse} device
 * @param {Refresh} refresh
 */
export function askToReplaceCredential({ number, version, name, hub }, refresh) {
  /** @param {FormValues} values */
  async function replaceCredential(values) {
    const body = { ...values, priority: commaList(values.priority), version };
    const response = await mutate("POST /api/devices/{number}/credential", { params: { number }, body, refresh });
    showSetup(name, values.hub, response);
  }
  const warning =
    "Its present device.toml stops working at once. Captures wait on the device until it has the new one.";
  ask(`New device.toml for ${name}`, "Replace", replaceCredential, h("p", warning), createConfigFields(hub));
}

/**
 * @param {DeviceResponse} device
 * @param {Refresh} refresh
 */
export function askToRemoveDevice({ number, version, name, backlog }, refresh) {
  ask(
    `Remove ${name}?`,
    "Remove",
    () => mutate("DELETE /api/devices/{number}", { params: { number }, body: { version }, refresh }),
    h("p", "Its credential stops working at once. The captures that have arrived stay."),
    Boolean(backlog) && h("p.notice", `${plural(backlog, "capture")} still waiting on it will not arrive.`),
  );
}

/**
 * @param {DeviceResponse[]} devices
 * @param {Refresh} refresh
 */
export async function askToAssignModel(devices, refresh) {
  const models = await fetchJson("GET /api/devices/models");
  if (!models.length) return toast("The hub has no pack yet. Add a card with a model first, under Add.", true);
  /** @param {{ model: string }} values */
  async function assignModel({ model }) {
    const body = { model, devices: devices.map(({ number, version }) => ({ number, version })) };
    await mutate("POST /api/devices/models", { body, refresh });
    const webhooks = await fetchJson("GET /api/webhooks").catch(() => []);
    const hasWarnings = webhooks.some((webhook) => webhook.warnings?.length);
    const advice = hasWarnings ? " A webhook has names that cannot match: see its warning below." : "";
    toast(`Assigned to ${plural(devices.length, "device")}.${advice}`, hasWarnings);
  }
  ask(
    `Model for ${devices.length > 1 ? "every device" : devices[0]?.name}`,
    "Assign",
    assignModel,
    choice("Pack", models, null, { name: "model" }),
    h("p.muted", "At its next contact, a device fetches the pack and its gallery, tries it, and then switches."),
  );
}
