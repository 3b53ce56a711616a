// The order of the list of cows, and the search in it.

/** @import { CowResponse } from "api-types" */

/** @param {CowResponse} cow */
export const getCowName = (cow) => cow.animal || (cow.walks[0]?.clip ?? "");

/** @param {string} text */
const normalizeName = (text) =>
  text
    .toLowerCase()
    .replace(/[\s#_-]+/g, "")
    .replace(/^(cow|animal|tag|eid|id)?0*(?=\d)|^cow$/, "");

/**
 * Return the cows whose name contains `query`, with an exact match first. "Cow 074" finds 74.
 * @param {CowResponse[]} cows
 * @param {string} query
 */
export function searchCows(cows, query) {
  const needle = normalizeName(query);
  if (!needle) return cows;
  /** @param {CowResponse} cow */
  const isExact = (cow) => Number(normalizeName(getCowName(cow)) === needle);
  return cows
    .filter((cow) => normalizeName(getCowName(cow)).includes(needle))
    .sort((first, second) => isExact(second) - isExact(first));
}

/**
 * Return `cows` in the order of `previous`. A score changes a cow's rank, and the next cow would otherwise be one that
 * the vet has already seen.
 * @param {CowResponse[]} cows
 * @param {CowResponse[]} previous
 */
export function keepOrder(cows, previous) {
  const rankByWalk = new Map(previous.flatMap((cow, rank) => cow.walks.map((walk) => [walk.id, rank])));
  /** @param {CowResponse} cow */
  const getRank = (cow) => Math.min(...cow.walks.map((walk) => rankByWalk.get(walk.id) ?? previous.length));
  return cows.toSorted((first, second) => getRank(first) - getRank(second));
}
