// Keeps the phone page's own files, so that it opens with no signal. It keeps nothing of the project.

const CACHE = "spoorkit-phone";
const FILES = [
  ...["index.html", "page.js", "capture.js", "queue.js", "session.js", "upload.js", "manifest.json"],
  ...["../base.css", "../styles/field.css", "../icon.svg", "../lib/api.js", "../lib/dom.js", "../lib/field.js"],
  ...["controls", "errors", "http", "mutation", "undo"].map((name) => `../lib/${name}.js`),
].map((name) => new URL(name, location).href);
// All of them or none, so that the page never runs with files of two versions.
const refresh = async () => (await caches.open(CACHE)).addAll(FILES);

addEventListener("install", (event) => event.waitUntil(refresh().then(skipWaiting)));
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  const { request } = event;
  if (!FILES.includes(request.url)) return;
  // The kept copy first, since a weak signal is slower than none.
  event.respondWith(caches.match(request.url).then((kept) => kept ?? fetch(request)));
  if (request.mode === "navigate") event.waitUntil(refresh().catch(() => {}));
});
