// The frame around the pages, and the choice of page from the address.

import { hasNoMedia, isAdmin, loadProject, mayReview, project } from "./lib/api.js";
import { button, h, show, toast } from "./lib/dom.js";
import { describeError } from "./lib/errors.js";
import { resetUndoHistory } from "./lib/undo.js";
import { confirmDiscard } from "./lib/unsaved.js";

const everyone = () => true;
// Title, who may open it, and the tab that it sits under if it has none of its own.
const PAGES = {
  add: ["Add", isAdmin],
  imports: ["Imports", isAdmin],
  cameras: ["Cameras", isAdmin],
  review: ["Review", mayReview],
  table: ["Table", everyone],
  map: ["Map", everyone],
  dashboard: ["Dashboard", everyone],
  finds: ["Finds", mayReview, "map"],
  individuals: ["Individuals", everyone],
  identify: ["Identify", mayReview, "individuals"],
  measure: ["Measure", mayReview, "individuals"],
  herd: ["Lameness", everyone],
  keypoints: ["Keypoints", mayReview],
  live: ["Field", everyone],
  devices: ["Devices", isAdmin, "live"],
  train: ["Train", isAdmin],
  export: ["Export", everyone],
  admin: ["Admin", isAdmin],
  account: ["Account", everyone],
};

const menu = document.getElementById("menu");
let leaving = new AbortController();
let shownUrl;

function firstPage() {
  if (!hasNoMedia()) return mayReview() ? "review" : "table";
  if (project.has_walks) return "herd";
  if (project.has_surveys) return "map";
  return isAdmin() ? "add" : "table";
}

async function route(event) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.activeElement?.blur(); // a field that saves on change does so now
  if (event && !(await confirmDiscard())) {
    if (location.href === event.newURL) history.pushState(null, "", shownUrl);
    return;
  }
  shownUrl = location.href;
  leaving.abort();
  resetUndoHistory();
  const { signal } = (leaving = new AbortController());
  const oldMain = document.querySelector("main");
  oldMain.inert = true;
  try {
    await loadProject();
    await showPage(signal);
  } catch (error) {
    const message = describeError(error);
    if (signal.aborted || !message) return;
    leaving.abort();
    const retry = button(error.code ? "Try again" : "Reload", () => (error.code ? route() : location.reload()));
    document.querySelector("main").replaceWith(h("main", h(".empty.stack", h("p.problem", message), retry)));
  }
}

async function showPage(signal) {
  const [, asked, argument, ...more] = location.hash.split("/");
  const allowed = Object.keys(PAGES).filter((name) => PAGES[name][1]());
  const page = allowed.includes(asked) || (asked === "review" && argument) ? asked : firstPage();
  const { default: draw } = await import(`./pages/${page}.js`);
  if (signal.aborted) return;

  const link = (name) =>
    h("a", { href: `#/${name}` }, [page, PAGES[page][2]].includes(name) && { "aria-current": "page" }, PAGES[name][0]);
  show(document.querySelector("nav"), allowed.filter((name) => !PAGES[name][2]).map(link));
  show(menu, { "aria-expanded": false }, `☰ ${PAGES[page][0]}`);
  show(document.getElementById("title"), project.title);
  document.title = `${PAGES[page][0]} · ${project.title}`;
  // A new element, so that a slow answer for the last page cannot draw on this one.
  const main = h("main");
  document.querySelector("main").replaceWith(main);
  await draw(main, signal, argument, ...more);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  const message = describeError(event.reason);
  if (message) toast(message, true);
});
addEventListener("signedout", () => location.assign("/signin"));
menu.onclick = () => (menu.ariaExpanded = menu.ariaExpanded !== "true");
addEventListener("hashchange", route);
route();
