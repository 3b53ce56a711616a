// Requests to the API, typed by route. Pages read with `fetchJson`, and change data only with `mutate` (mutation.js).

/** @import { ErrorResponse, Routes } from "api-types" */

/**
 * @template {keyof Routes} Route
 * @typedef {Omit<Routes[Route], "response"> & { headers?: Record<string, string>, timeoutMs?: number }} RequestOptions
 */
/** @typedef {{ params?: object, query?: object, body?: unknown, headers?: object, timeoutMs?: number }} AnyOptions */

const DEFAULT_TIMEOUT_MS = 150_000; // longer than the server waits for the project's write lock

/** A refusal from the server, or the code "network" where no reply came and the outcome is unknown. */
export class ApiError extends Error {
  /** @param {Omit<ErrorResponse, "code"> & { code: ErrorResponse["code"] | "network" }} response */
  constructor({ code, detail, field, reason }) {
    super(detail);
    this.code = code;
    this.field = field;
    this.reason = reason;
  }
}

export function getCsrfToken() {
  const prefix = `spoorkit-csrf-${location.port || 0}=`;
  const cookie = document.cookie.split("; ").find((part) => part.startsWith(prefix));
  return cookie?.slice(prefix.length) ?? "";
}

/**
 * Encode a query string. A list repeats its name; null, undefined and "" are left out.
 * @param {object} parameters
 */
export function encodeQuery(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
}

/**
 * Send one request, and return the response if it succeeded.
 * @param {string} route The method and the path, as in "PUT /api/deployments/{deployment}".
 * @param {AnyOptions} options `params` fill the path's placeholders. A Blob `body` is sent as it is.
 * @throws {ApiError}
 */
export async function sendRequest(route, { params = {}, query = {}, body, headers, timeoutMs } = {}) {
  const [method, template = ""] = route.split(" ");
  const path = template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(Reflect.get(params, name)));
  const search = `${encodeQuery(query)}`;
  const isUpload = body instanceof Blob;
  const timeout = timeoutMs ?? (isUpload || method === "GET" ? null : DEFAULT_TIMEOUT_MS);
  const response = await fetch(search ? `${path}?${search}` : path, {
    method,
    headers: {
      "X-CSRF-Token": getCsrfToken(),
      "Content-Type": isUpload ? "application/octet-stream" : "application/json",
      ...headers,
    },
    body: isUpload ? body : JSON.stringify(body),
    signal: timeout == null ? null : AbortSignal.timeout(timeout),
  }).catch(throwNetworkError);
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  // These statuses without our own body come from a proxy, which may have passed the request on.
  if (!refusal?.code && [502, 503, 504].includes(response.status)) throwNetworkError();
  if (refusal?.code === "signed_out") dispatchEvent(new Event("signedout"));
  const fallback = { code: "unavailable", detail: "The server failed. Its terminal has the details." };
  throw new ApiError(refusal?.code ? refusal : fallback);
}

/**
 * Like `sendRequest`, returning the parsed body.
 * @param {string} route
 * @param {AnyOptions} [options]
 */
export async function requestJson(route, options) {
  const response = await sendRequest(route, options);
  return response.json().catch(throwNetworkError);
}

/**
 * Call a route that changes nothing.
 * @template {keyof Routes} Route
 * @param {Route} route
 * @param {RequestOptions<Route>} [options]
 * @returns {Promise<Routes[Route]["response"]>}
 */
export function fetchJson(route, options) {
  return requestJson(route, options);
}

/** @returns {never} */
function throwNetworkError() {
  throw new ApiError({ code: "network", detail: "The server cannot be reached. Check the connection and try again." });
}
