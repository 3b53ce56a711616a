// Stores a new photo, with the phone's time and position.

import { addPhoto, listPhotos, updatePhoto } from "./queue.js";
import { getSession, getSessionId } from "./session.js";

/** @import { Photo } from "./queue.js" */

// A cold GPS receiver under trees can take minutes. After this long, the user may have walked on, and is asked.
const LOCATION_TIMEOUT_MS = 300_000;
const THUMBNAIL_WIDTH_PX = 320;

/** @type {Map<number, () => void>} By photo id, the function that stops waiting for its position. */
const locationWatches = new Map();

/** @param {Photo} photo */
export const isLocating = (photo) => locationWatches.has(photo.id);

/** @param {Photo} photo */
export const stopLocating = (photo) => locationWatches.get(photo.id)?.();

/** Return the phone's time as ISO 8601, with its offset. */
function getLocalTime() {
  const offsetMinutes = -new Date().getTimezoneOffset();
  const offset = new Date(Math.abs(offsetMinutes) * 60_000).toISOString().slice(11, 16);
  const time = new Date(Date.now() + offsetMinutes * 60_000).toISOString().slice(0, 19);
  return `${time}${offsetMinutes < 0 ? "-" : "+"}${offset}`;
}

/** @param {File} file */
async function createThumbnail(file) {
  const image = await createImageBitmap(file, { resizeWidth: THUMBNAIL_WIDTH_PX, resizeQuality: "medium" });
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")?.drawImage(image, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg" });
}

/**
 * @param {File} file
 * @param {boolean} isNew Only a photo that was taken just now gets the phone's time and position.
 */
export async function storePhoto(file, isNew) {
  await addPhoto({
    taken_at: isNew ? getLocalTime() : null,
    owner: getSession()?.user,
    session: getSessionId(),
    name: file.name,
    file: new Blob([await file.arrayBuffer()]), // a copy, since the camera's own file may be temporary
    thumbnail: await createThumbnail(file).catch(() => null),
    locating: isNew,
  });
}

/**
 * Store the phone's next position in `photo`, and then call `onChange`. Without one by `deadlineMs`, it stays held.
 * @param {Photo} photo
 * @param {() => unknown} onChange
 * @param {number} deadlineMs
 */
export function locatePhoto(photo, onChange, deadlineMs = Date.now() + LOCATION_TIMEOUT_MS) {
  /** @param {Partial<Photo>} changes */
  async function finish(changes) {
    stopLocating(photo);
    await updatePhoto(photo.id, changes);
    await onChange();
  }
  const watchId = navigator.geolocation.watchPosition(
    // Timers do not run while the phone sleeps, so a fix can come long after the deadline.
    ({ coords }) =>
      finish(Date.now() > deadlineMs ? {} : { position: [coords.latitude, coords.longitude], locating: false }),
    (error) => error.code === error.PERMISSION_DENIED && finish({ locating: false }),
    { enableHighAccuracy: true, maximumAge: 30_000 },
  );
  const timer = setTimeout(() => finish({}), deadlineMs - Date.now());
  locationWatches.set(photo.id, () => {
    navigator.geolocation.clearWatch(watchId);
    clearTimeout(timer);
    locationWatches.delete(photo.id);
  });
}

/**
 * Wait for the position of each recent photo that lacks one, including those from before a reload.
 * @param {() => unknown} onChange
 */
export async function locateRecentPhotos(onChange) {
  for (const photo of await listPhotos()) {
    const deadlineMs = Date.parse(photo.taken_at ?? "") + LOCATION_TIMEOUT_MS;
    if (photo.locating && !isLocating(photo) && Date.now() < deadlineMs) locatePhoto(photo, onChange, deadlineMs);
  }
}
