// The photos on this phone, in IndexedDB. One keeps its file until the hub has confirmed it.

/** @import { PhotoResponse } from "api-types" */

/**
 * The keys are stored on phones, so they must not be renamed. Version 0.3 wrote no `owner`, `session` or `locating`.
 * @typedef {object} Photo
 * @property {number} id
 * @property {string | null} [owner] The account that took it.
 * @property {string} [session] The session that took it, while that session's account is not known.
 * @property {string} [name]
 * @property {Blob} [file]
 * @property {Blob | null} [thumbnail]
 * @property {string | null} [taken_at] ISO 8601; null for a photo that was chosen from the phone's files.
 * @property {[number, number]} [position] Latitude and longitude.
 * @property {boolean} [locating] It is held back until it has a position, or the user gives that up.
 * @property {number} [failures]
 * @property {string | null} [problem] Why it is no longer sent automatically.
 * @property {PhotoResponse} [answer]
 */

/** @type {Promise<IDBDatabase>} */
const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("spoorkit-phone", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("shots", { keyPath: "id", autoIncrement: true });
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/**
 * Return the result of the request that `makeRequest` makes, once its transaction is on disk.
 * @template Result
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<Result>} makeRequest
 * @returns {Promise<Result>}
 */
async function runTransaction(mode, makeRequest) {
  const transaction = (await database).transaction("shots", mode, { durability: "strict" });
  const request = makeRequest(transaction.objectStore("shots"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @returns {Promise<Photo[]>} Oldest first. */
export const listPhotos = () => runTransaction("readonly", (store) => store.getAll());

/** @param {Omit<Photo, "id">} photo */
export const addPhoto = (photo) => runTransaction("readwrite", (store) => store.add(photo));

/** @param {number} id */
export const deletePhoto = (id) => runTransaction("readwrite", (store) => store.delete(id));

/**
 * Change some of a photo's properties in one transaction, so that a photo that was discarded meanwhile stays deleted.
 * @param {number} id
 * @param {Partial<Photo>} changes
 */
export const updatePhoto = (id, changes) =>
  runTransaction("readwrite", (store) => {
    const request = store.get(id);
    request.onsuccess = () => request.result && store.put({ ...request.result, ...changes });
    return request;
  });
