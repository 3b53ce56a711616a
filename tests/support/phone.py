"""Reads and writes the phone page's IndexedDB queue, in the layout that phones have stored."""

import io

from PIL import Image

from tests.support import toy

_REPLACE_QUEUE = """async (records) => {
  const request = indexedDB.open("spoorkit-phone", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("shots", { keyPath: "id", autoIncrement: true });
  await new Promise((resolve) => (request.onsuccess = resolve));
  const transaction = request.result.transaction("shots", "readwrite");
  const store = transaction.objectStore("shots");
  store.clear();
  for (const { file, ...rest } of records) store.put(file ? { ...rest, file: new Blob([new Uint8Array(file)]) } : rest);
  await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""
PHONE_PAGE = "/static/phone/index.html"


def encode_photo(seed=0):
    """Return a JPEG of a red fox."""
    Image.fromarray(toy.scene({5: toy.animal()}, seed)).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def replace_queue(page, records):
    """Replace the stored photos with `records`, whose `file` is bytes."""
    page.evaluate(_REPLACE_QUEUE, [record | {"file": list(record.get("file", ())) or None} for record in records])
