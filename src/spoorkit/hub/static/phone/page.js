// Take a photo of a print, keep it until there is a signal, and show what the hub makes of it.

import { ask, button, choice, h, plural, show, when } from "../lib/dom.js";
import { candidates, chance } from "../lib/field.js";
import { isLocating, locatePhoto, locateRecentPhotos, stopLocating, storePhoto } from "./capture.js";
import { deletePhoto, listPhotos, updatePhoto } from "./queue.js";
import { getSession, getSessionId, isOwnPhoto } from "./session.js";
import { getChosenModel, MODEL_STORAGE_KEY, sendWaitingPhotos, uploadState } from "./upload.js";

/** @import { PhotoResponse } from "api-types" */
/** @import { Photo } from "./queue.js" */

const RETRY_INTERVAL_MS = 10_000;

const [account, status, photoList] = [h(".stack"), h("p.grow", { role: "status" }), h(".stack")];
const [uploadError, storageError] = [
  h("p.problem", { role: "alert" }),
  h("p.problem", { role: "alert", hidden: true }),
];
const otherUsersNote = h("p.muted");
const sendButton = button("Send now", retryAll, { hidden: true });
/** @type {string[]} */
let thumbnailUrls = [];
/** @type {WeakMap<HTMLElement, string>} */
const drawnStates = new WeakMap();

async function drawAndSend() {
  await draw();
  await sendWaitingPhotos(draw);
}

async function retryAll() {
  for (const photo of await listPhotos()) {
    if (photo.problem && isOwnPhoto(photo)) await updatePhoto(photo.id, { problem: null, failures: 0 });
  }
  await drawAndSend();
}

/**
 * Redraw `element` only if `state` has changed, so that no button is replaced under the user's finger.
 * @param {HTMLElement} element
 * @param {unknown} state
 * @param {() => unknown} createChildren
 */
function showIfChanged(element, state, createChildren) {
  const json = JSON.stringify(state);
  if (drawnStates.get(element) !== json) show(element, createChildren());
  drawnStates.set(element, json);
}

/** @param {PhotoResponse} answer */
function describeResult(answer) {
  const { seen } = answer;
  const name = seen && (seen.kind === "unknown" ? `Not sure; perhaps ${seen.label}` : seen.label);
  return [
    h("p", h("strong", name ?? "Stored on the hub"), seen && [" ", h("span.muted", chance(seen.score))]),
    answer.model_failed && h("p.notice", "The pack failed on it, so a reviewer must name it."),
    candidates(answer, 3),
  ];
}

/** @param {Photo} photo */
function askToDiscard(photo) {
  async function discard() {
    stopLocating(photo);
    await deletePhoto(photo.id);
    await draw();
  }
  ask("Discard this photo?", "Discard", discard, h("p", "It is deleted from this page, and is not sent."));
}

/**
 * Return the text and the buttons of a photo that has not reached the hub.
 * @param {Photo} photo
 * @returns {[unknown, ...unknown[]]}
 */
function describeWaitingPhoto(photo) {
  /** @param {Partial<Photo>} changes */
  const updateAndSend = (changes) => updatePhoto(photo.id, changes).then(drawAndSend);
  const user = getSession()?.user;
  if (!isOwnPhoto(photo)) {
    return [
      h("p.notice", "Saved on this phone. It is not known who took it, so it waits until someone claims it."),
      user && button("It is mine: send it", () => updateAndSend({ owner: user, problem: null })),
    ];
  }
  if (photo.problem) return [h("p.problem", photo.problem)];
  if (!photo.locating) {
    return [h("p", "Saved on this phone", photo.taken_at && !photo.position && ", with no position")];
  }
  const skipButton = button("Send with no position", () => {
    stopLocating(photo);
    return updateAndSend({ locating: false });
  });
  if (isLocating(photo)) return [h("p", "Saved on this phone. Finding the position: stay near the spot."), skipButton];
  const locateButton = button("I am still there: try again", () => {
    locatePhoto(photo, drawAndSend);
    return draw();
  });
  return [h("p.notice", "Saved on this phone, but its position was not found."), locateButton, skipButton];
}

/** @param {Photo} photo */
function describePhoto(photo) {
  if (photo.answer) return describeResult(photo.answer);
  if (photo.id === uploadState.sendingId) return [h("p", "Sending…"), h("progress")];
  const [text, ...buttons] = describeWaitingPhoto(photo);
  const discardButton = button("Discard…", () => askToDiscard(photo));
  return [text, h("p.muted", photo.taken_at ? when(photo.taken_at) : photo.name), h(".row", buttons, discardButton)];
}

function drawAccount() {
  const session = getSession();
  const isSignedOut = !session && (uploadState.isSignedOut || !getSessionId());
  showIfChanged(account, [session, isSignedOut], () => {
    if (isSignedOut) {
      const text = "You are signed out. Photos stay on this phone until you sign in.";
      return h(".row", h("p.notice.grow", text), h("a.button", { href: "/signin?page=phone" }, "Sign in"));
    }
    if (!session) return null;
    /** @param {{ target: HTMLSelectElement }} event */
    const onchange = ({ target }) => localStorage.setItem(MODEL_STORAGE_KEY, target.value);
    return [
      session.models.length
        ? choice("Pack", session.models, getChosenModel(session.models), { onchange })
        : h("p.notice", "The hub has no pack, so photos are stored without a species."),
      h("p.muted", `Signed in as ${session.user}.`),
    ];
  });
}

async function draw() {
  const everyPhoto = (await listPhotos()).reverse();
  const photos = everyPhoto.filter((photo) => isOwnPhoto(photo) || (photo.file && !photo.owner));
  const waiting = photos.filter((photo) => photo.file);
  const otherCount = everyPhoto.filter((photo) => photo.file).length - waiting.length;
  const isSending = uploadState.sendingId != null;
  drawAccount();
  if (isSending) show(status, `Sending. ${plural(waiting.length, "photo")} to go.`);
  else
    show(status, `${waiting.length ? `${plural(waiting.length, "photo")} waiting` : "Nothing is waiting"} to be sent.`);
  sendButton.hidden = !waiting.some((photo) => isOwnPhoto(photo) && !photo.locating);
  show(uploadError, uploadState.error).hidden = !uploadState.error || isSending;
  const otherText = `${plural(otherCount, "photo")} on this phone will be sent when the user who took ${otherCount > 1 ? "them" : "it"} signs in.`;
  show(otherUsersNote, otherText).hidden = !otherCount;
  showIfChanged(photoList, [photos, photos.map(isLocating), uploadState.sendingId, getSession()?.user], () => {
    for (const url of thumbnailUrls) URL.revokeObjectURL(url);
    thumbnailUrls = photos.map((photo) => (photo.thumbnail ? URL.createObjectURL(photo.thumbnail) : ""));
    return photos.map((photo, index) =>
      h(".card.shot", h("img", { src: thumbnailUrls[index] || null, alt: "" }), h(".stack", describePhoto(photo))),
    );
  });
}

/**
 * @param {string} label
 * @param {boolean} usesCamera
 */
function createFileButton(label, usesCamera) {
  async function storeFiles() {
    const files = [...input.files];
    input.value = "";
    navigator.storage?.persist?.();
    storageError.hidden = true;
    for (const file of files) {
      await storePhoto(file, usesCamera).catch((error) => {
        show(storageError, `${file.name} was not saved on this phone, which may be full (${error?.name}).`).hidden =
          false;
      });
    }
    await locateRecentPhotos(drawAndSend);
    await drawAndSend();
  }
  const options = usesCamera ? { capture: "environment" } : { multiple: true };
  const input = h(
    "input",
    { type: "file", accept: "image/*,.heic,.heif", hidden: true, onchange: storeFiles },
    options,
  );
  return [button(label, () => input.click(), usesCamera && { class: "primary take" }), input];
}

addEventListener("unhandledrejection", ({ reason }) => {
  show(storageError, `This browser's storage cannot be used (${reason?.name}).`).hidden = false;
});
const offlineNote = h("p.notice", { hidden: true }, "This browser cannot reopen the page offline, so keep it open.");
show(
  document.querySelector("main"),
  createFileButton("Take a photo", true),
  createFileButton("Choose photos", false),
  account,
  h(".row", status, sendButton),
  [uploadError, storageError, otherUsersNote, offlineNote],
  photoList,
);
// There are no service workers without HTTPS and a certificate that the phone trusts.
(navigator.serviceWorker?.register("worker.js") ?? Promise.reject()).catch(() => {
  offlineNote.hidden = Boolean(navigator.serviceWorker?.controller);
});
addEventListener("online", drawAndSend);
document.addEventListener("visibilitychange", drawAndSend); // another user may have signed in, in another tab
setInterval(drawAndSend, RETRY_INTERVAL_MS);
await locateRecentPhotos(drawAndSend);
await drawAndSend();
