// Field devices: their state, their models, and webhooks.

import * as dialogs from "../devices/dialogs.js";
import { createWebhookCard } from "../devices/webhooks.js";
import { project } from "../lib/api.js";
import { button, card, count, h, plural, show, when } from "../lib/dom.js";
import { createStackedTable, fieldTabs, keepPolling, staleNotice } from "../lib/field.js";
import { fetchJson } from "../lib/http.js";

/** @import { DeviceResponse, SetAsideResponse } from "api-types" */

const POLL_MS = 2000;
const SILENCE_WARNING_S = 3600;
const UNIT_SECONDS = { day: 86400, hour: 3600, minute: 60 };

/** @param {number} megabytes */
const formatSize = (megabytes) =>
  megabytes >= 1000 ? `${(megabytes / 1000).toFixed(1)} GB` : `${Math.ceil(megabytes)} MB`;

/** @param {number | null} seconds */
function formatAge(seconds) {
  if (seconds == null) return "never";
  const [unit, unitSeconds = 1] = Object.entries(UNIT_SECONDS).find(([, length]) => seconds >= length) ?? [];
  return unit ? `${plural(Math.floor(seconds / unitSeconds), unit)} ago` : "just now";
}

/** @param {DeviceResponse} device */
function formatBacklog({ backlog, backlog_bytes }) {
  if (backlog == null) return "–";
  return backlog ? `${count(backlog)} (${formatSize((backlog_bytes ?? 0) / 1e6)})` : "0";
}

/** @param {DeviceResponse} device */
const describeDevice = ({ name, site, latitude, longitude, warnings }) => [
  h("strong", name),
  h("p.muted", site !== name && `${site}, `, latitude == null ? "no position" : `${latitude}, ${longitude}`),
  warnings.map((warning) => h("p.notice", warning)),
];

/**
 * Return a function that calls `draw` only when its argument changes, so that no button is replaced under the pointer.
 * @template State
 * @param {(state: State) => unknown} draw
 */
function drawOnChange(draw) {
  let drawnJson = "";
  return (/** @type {State} */ state) => {
    const json = JSON.stringify(state, (key, value) => (key === "silence_s" ? formatAge(value) : value));
    if (json !== drawnJson) draw(state);
    drawnJson = json;
  };
}

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
export default async function showDevices(main, signal) {
  const [problemList, deviceList, messageList, notice] = [h(".card.stack"), h(".devices"), h("div"), staleNotice()];
  const webhookCard = createWebhookCard(refresh);
  const buttons = h(".row");

  /** @type {[string, (device: DeviceResponse) => unknown, string?][]} */
  const deviceColumns = [
    ["No.", (device) => device.number, "number"],
    ["Device", describeDevice, "text"],
    [
      "Last contact",
      ({ silence_s }) => h((silence_s ?? Infinity) > SILENCE_WARNING_S ? "time.notice" : "time", formatAge(silence_s)),
    ],
    ["Received", (device) => count(device.capture_count), "number"],
    ["Waiting", formatBacklog, "number"],
    ["Free disk", (device) => (device.free_mb == null ? "–" : formatSize(device.free_mb)), "number"],
    ["Model", (device) => [device.model || "–", device.assigned && h("p.muted", `Assigned: ${device.assigned}`)]],
    [
      "",
      (device) =>
        h(
          ".row",
          button("Edit…", () => dialogs.askToEditDevice(device, refresh)),
          button("Model…", () => dialogs.askToAssignModel([device], refresh)),
          button("New device.toml…", () => dialogs.askToReplaceCredential(device, refresh)),
          button("Remove…", () => dialogs.askToRemoveDevice(device, refresh)),
        ),
      "actions",
    ],
  ];
  /** @type {[string, (message: SetAsideResponse) => unknown][]} */
  const messageColumns = [
    ["When", (message) => when(message.at)],
    ["Device", (message) => message.device ?? "unknown"],
    ["Why", (message) => message.reason],
  ];

  const drawDevices = drawOnChange((/** @type {DeviceResponse[]} */ devices) => {
    const emptyText = "None yet. A device is a small computer beside a camera, which sends its captures here.";
    show(deviceList, devices.length ? createStackedTable(deviceColumns, devices) : h("p.muted", emptyText));
    show(
      buttons,
      button("Add a device…", () => dialogs.askToAddDevice(refresh)),
      devices.length > 1 && button("Model for all…", () => dialogs.askToAssignModel(devices, refresh)),
    );
  });
  const drawWebhooks = drawOnChange(webhookCard.draw);
  const drawProblems = drawOnChange((/** @type {string[]} */ problems) => {
    const paragraphs = problems.map((problem) => h("p.problem", problem));
    show(problemList, h("h2", "Captures may not be arriving"), paragraphs).hidden = !problems.length;
  });
  const drawMessages = drawOnChange((/** @type {SetAsideResponse[]} */ messages) =>
    show(messageList, messages.length ? createStackedTable(messageColumns, messages) : h("p.muted", "None.")),
  );

  let latestRequest = 0;
  async function refresh() {
    const request = ++latestRequest;
    const [state, webhooks] = await Promise.all([fetchJson("GET /api/devices"), fetchJson("GET /api/webhooks")]);
    if (request !== latestRequest) return; // a poll from before a change must not undo that change on screen
    drawProblems(state.problems);
    drawDevices(state.devices);
    drawWebhooks(webhooks);
    drawMessages(state.set_aside);
  }

  problemList.hidden = true;
  const explanation = "A message that the hub cannot use is listed here. A working device sends its contents again.";
  show(
    main,
    fieldTabs("Devices", Reflect.get(project, "user")),
    notice,
    problemList,
    card("Devices", deviceList, buttons),
    webhookCard.element,
    card("Messages set aside", h("p.muted", explanation), messageList),
  );
  await keepPolling(signal, POLL_MS, notice, refresh);
}
