// Sends the signed-in user's waiting photos to the hub, one at a time.

import { picture } from "../lib/api.js";
import { describeError } from "../lib/errors.js";
import { ApiError } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";
import { deletePhoto, listPhotos, updatePhoto } from "./queue.js";
import { forgetSession, refreshSession } from "./session.js";

/** @import { Photo } from "./queue.js" */

export const MODEL_STORAGE_KEY = "phone-model";
const UPLOAD_TIMEOUT_MS = 600_000;
const THUMBNAIL_TIMEOUT_MS = 10_000;
const MAX_FAILURES = 3;
const MAX_RESULTS_PER_USER = 30;

/** @type {{ sendingId: number | null, error: string | null, isSignedOut: boolean }} */
export const uploadState = { sendingId: null, error: null, isSignedOut: false };
/** @type {Promise<void> | null} */
let currentRun = null;

/**
 * Return the pack that the user chose among `models`, or else the first.
 * @param {string[]} models
 */
export const getChosenModel = (models) =>
  models.find((name) => name === localStorage.getItem(MODEL_STORAGE_KEY)) ?? models[0];

/**
 * For HEIC, which most browsers cannot draw.
 * @param {number} mediaId
 */
const fetchThumbnail = (mediaId) =>
  fetch(picture(mediaId, "thumb"), { signal: AbortSignal.timeout(THUMBNAIL_TIMEOUT_MS) })
    .then((response) => (response.ok ? response.blob() : null))
    .catch(() => null);

/**
 * Send one photo and store the outcome. Throws only for a failure that the next photo would meet too.
 * @param {Photo} photo
 * @param {string | undefined} model
 */
async function uploadPhoto(photo, model) {
  const { position } = photo;
  try {
    const answer = await mutate("POST /api/phone/photos", {
      query: { author: photo.owner ?? "", name: photo.name, taken_at: photo.taken_at, model },
      headers: position ? { "X-Latitude": `${position[0]}`, "X-Longitude": `${position[1]}` } : {},
      body: photo.file,
      timeoutMs: UPLOAD_TIMEOUT_MS,
    });
    // The hub has it, so its file and position leave the phone.
    await updatePhoto(photo.id, { answer, file: undefined, position: undefined, problem: null });
    if (!photo.thumbnail) await updatePhoto(photo.id, { thumbnail: await fetchThumbnail(answer.media) });
  } catch (error) {
    if (!(error instanceof ApiError && ["invalid", "too_large", "refused", "unavailable"].includes(error.code)))
      throw error;
    const failures = (photo.failures ?? 0) + 1;
    const isFinal = failures >= MAX_FAILURES || ["invalid", "too_large"].includes(error.code);
    await updatePhoto(photo.id, { failures, problem: isFinal ? error.message : null });
    if (!isFinal) uploadState.error = error.message;
  }
}

/** @param {() => Promise<unknown>} draw */
async function uploadAll(draw) {
  const triedIds = new Set();
  const { user, models } = await refreshSession();
  Object.assign(uploadState, { error: null, isSignedOut: false });
  const listOwnPhotos = async () => (await listPhotos()).filter((photo) => photo.owner === user);
  /** @param {Photo} photo */
  const isReady = (photo) => photo.file && !photo.problem && !photo.locating && !triedIds.has(photo.id);
  for (let photo = (await listOwnPhotos()).find(isReady); photo; photo = (await listOwnPhotos()).find(isReady)) {
    triedIds.add(photo.id);
    uploadState.sendingId = photo.id;
    await draw();
    await uploadPhoto(photo, getChosenModel(models));
  }
  // Version 0.3 did not record whose a result is. The hub has those photos.
  const results = (await listPhotos()).filter((photo) => photo.answer);
  const oldResults = results.filter((photo) => photo.owner === user).slice(0, -MAX_RESULTS_PER_USER);
  for (const photo of [...oldResults, ...results.filter((photo) => !photo.owner)]) await deletePhoto(photo.id);
}

/** @param {unknown} error */
function recordError(error) {
  const code = error instanceof ApiError && error.code;
  uploadState.isSignedOut = code === "signed_out";
  if (code === "signed_out" || code === "forbidden") forgetSession();
  if (code === "network") uploadState.error = "The hub cannot be reached. Photos stay on this phone until it can.";
  else if (code === "forbidden")
    uploadState.error = "Your account cannot send photos. Ask an admin for the reviewer role.";
  else uploadState.error = uploadState.isSignedOut ? null : describeError(error);
}

/**
 * Send what is ready, unless that is in progress already. Failures go into `uploadState`.
 * @param {() => Promise<unknown>} draw Called whenever `uploadState` or a photo has changed.
 */
export function sendWaitingPhotos(draw) {
  currentRun ??= uploadAll(draw)
    .catch(recordError)
    .finally(() => {
      currentRun = null;
      uploadState.sendingId = null;
      return draw();
    });
  return currentRun;
}
