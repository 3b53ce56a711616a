// Calls to the server, and what it says about the project.

import { encodeQuery, requestJson } from "./http.js";

export { encodeQuery as query };
export const get = (path, query) => requestJson(`GET /api/${path}`, { query });

export const picture = (media, size, frame) => `/api/media/${media}/picture?${encodeQuery({ size, frame })}`;

export const project = {};
export const loadProject = async () => Object.assign(project, await get("project"));
/** None that this user may see. */
export const hasNoMedia = () => !project.labels.some((label) => label.used);
export const mayReview = () => project.user.role !== "viewer";
export const isAdmin = () => project.user.role === "admin";
