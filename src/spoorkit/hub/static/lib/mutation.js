// The only way for a page to change data.

import { noteChangeStarted } from "./controls.js";
import { ApiError, requestJson } from "./http.js";
import { getUndoHistory } from "./undo.js";

/** @import { Routes } from "api-types" */
/** @import { AnyOptions, RequestOptions } from "./http.js" */

/**
 * @template Result
 * @typedef {object} MutationOptions
 * @property {() => unknown} [refresh] Redraws from the server. It is awaited after a success and after a conflict.
 * @property {(result: Result) => Promise<unknown>} [undo] Goes on the page's undo history once the change is stored.
 * @property {string} [key] The idempotency key, for a request that is kept beyond the life of the page.
 */

const RETRY_DELAYS_MS = [50, 300];
/** @type {Set<string>} The signatures of the requests in flight. */
const inFlight = new Set();
/** @type {Map<string, string>} By signature, the keys of requests that got no reply, for when the user repeats one. */
const unconfirmedKeys = new Map();
/** @type {WeakMap<Blob, string>} */
const blobIds = new WeakMap();

// crypto.randomUUID is missing over plain HTTP.
export const createKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

addEventListener("beforeunload", (event) => inFlight.size > 0 && event.preventDefault());

/**
 * Send a change, and return the result that the server stored. A request that gets no reply is sent again with the
 * same idempotency key, so it is applied once at most.
 * @template {keyof Routes} Route
 * @param {Route} route The method and the path, as a literal: the tests find the controls by it.
 * @param {RequestOptions<Route> & MutationOptions<Routes[Route]["response"]>} [options]
 * @returns {Promise<Routes[Route]["response"]>}
 * @throws {ApiError} Or an AbortError, which pages do not show, if the same request is in flight already.
 */
export async function mutate(route, options) {
  const signature = getSignature(route, options ?? {});
  if (inFlight.has(signature)) throw new DOMException("This change is being saved already.", "AbortError");
  const key = options?.key ?? unconfirmedKeys.get(signature) ?? createKey();
  const history = getUndoHistory(); // this page's, even if the user leaves before the reply
  inFlight.add(signature);
  unconfirmedKeys.delete(signature);
  noteChangeStarted();
  // A failure to redraw is reported by itself, so that it is not taken for a failure to save.
  const refresh = () => Promise.try(() => options?.refresh?.()).catch((error) => void Promise.reject(error));
  try {
    const result = await sendWithRetries(route, {
      ...options,
      headers: { ...options?.headers, "Idempotency-Key": key },
    });
    unconfirmedKeys.clear(); // after another change, the same request is a new intention
    const undo = options?.undo;
    if (undo) history.push(() => undo(result));
    inFlight.delete(signature);
    await refresh();
    return result;
  } catch (error) {
    inFlight.delete(signature);
    if (error instanceof ApiError && error.code === "conflict") await refresh();
    if (isNetworkError(error)) {
      unconfirmedKeys.set(signature, key);
      error.message = "The server cannot be reached, so this may not be saved. Try again: it will not be saved twice.";
    }
    throw error;
  }
}

/**
 * @param {string} route
 * @param {AnyOptions} options
 */
async function sendWithRetries(route, options) {
  for (const delayMs of RETRY_DELAYS_MS) {
    try {
      return await requestJson(route, options);
    } catch (error) {
      if (!isNetworkError(error)) throw error;
      await new Promise((resolve) => setTimeout(resolve, delayMs));
    }
  }
  return requestJson(route, options);
}

/**
 * @param {unknown} error
 * @returns {error is ApiError}
 */
const isNetworkError = (error) => error instanceof ApiError && error.code === "network";

/**
 * @param {string} route
 * @param {AnyOptions} options
 */
function getSignature(route, { params, query, body }) {
  if (body instanceof Blob && !blobIds.has(body)) blobIds.set(body, createKey());
  return JSON.stringify([route, params, query, body instanceof Blob ? blobIds.get(body) : body]);
}
