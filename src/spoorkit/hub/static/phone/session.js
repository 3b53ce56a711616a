// Who is using the phone page, which must be known offline too.

import { fetchJson, getCsrfToken } from "../lib/http.js";
import { listPhotos, updatePhoto } from "./queue.js";

/** @typedef {{ id: string, user: string, models: string[] }} Session */

const STORAGE_KEY = "phone-session";
const TIMEOUT_MS = 10_000;

/** Return a text that differs for each sign-in, and is empty when nobody is signed in. */
export const getSessionId = () => getCsrfToken().slice(0, 16);

/** @returns {Session | null} What the hub last said of the current session; null if it has not been asked yet. */
export function getSession() {
  const session = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null");
  return session?.id && session.id === getSessionId() ? session : null;
}

export const forgetSession = () => localStorage.removeItem(STORAGE_KEY);

/** Ask the hub who is signed in, and make that user the owner of the photos that this session took before. */
export async function refreshSession() {
  const id = getSessionId();
  const session = { id, ...(await fetchJson("GET /api/phone/session", { timeoutMs: TIMEOUT_MS })) };
  localStorage.setItem(STORAGE_KEY, JSON.stringify(session));
  for (const photo of await listPhotos()) {
    if (!photo.owner && photo.session === id) await updatePhoto(photo.id, { owner: session.user });
  }
  return session;
}

/** @param {import("./queue.js").Photo} photo */
export function isOwnPhoto({ owner, session }) {
  return owner ? owner === getSession()?.user : Boolean(session) && session === getSessionId();
}
