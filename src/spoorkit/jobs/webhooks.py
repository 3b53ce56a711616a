"""Add, check, test and call webhooks."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import httpx2
from sqlalchemy import Connection, func, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind, kind_of
from spoorkit.core.words import listed
from spoorkit.formats.device_config import Address, is_loopback
from spoorkit.formats.files import read_json
from spoorkit.formats.webhook_bodies import BodyFormat, build_request
from spoorkit.models import store
from spoorkit.models.labels import read_taxa
from spoorkit.models.manifest import ClassifierStage, Manifest
from spoorkit.models.pack import MANIFEST
from spoorkit.project import alerts, devices, schema, webhooks
from spoorkit.project.accounts import OWNER
from spoorkit.project.labels import Label, index_labels, read_labels
from spoorkit.project.store import Project, read_settings
from spoorkit.project.webhooks import Triggers, Webhook

_TIMEOUT_S = 10
_warning_cache = WeakKeyDictionary[Project, tuple[object, dict[str, list[str]]]]()
"""By project, the inputs of the last check and its warnings by name."""


def add_webhook(
    project: str | Path,
    url: str,
    *,
    species: Sequence[str] = (),
    people: bool = False,
    silent_hours: float | None = None,
    plain_text: bool = False,
    body_format: BodyFormat = "auto",
) -> int:
    """Have the running hub post to `url` for each such sighting or silent device. Return the webhook's number.

    `species` are common or Latin names, of any rank. `list_webhooks` warns of those that cannot match.
    `body_format` is `json`, `slack` or `discord`; `auto` chooses by the host of `url`.
    """
    triggers = Triggers([species] if isinstance(species, str) else species, people, silent_hours)
    with Project.open(project) as opened, opened.write() as write:
        return webhooks.add_webhook(write, url, triggers, plain_text, body_format, OWNER.name)


def list_webhooks(project: str | Path) -> list[Webhook]:
    """Return the webhooks, each with its number of waiting calls, last failure and warnings."""
    with Project.open(project) as opened:
        return check_webhooks(opened)


def remove_webhook(project: str | Path, number: int) -> None:
    """Remove the webhook of that number, and the calls that wait for it."""
    with Project.open(project) as opened, opened.write() as write:
        webhooks.remove_webhook(write, number, OWNER.name)


def send_test_call(project: str | Path, number: int) -> None:
    """Post a test message to the webhook of that number. Raise SpoorkitError unless it answers with a 2xx status."""
    with Project.open(project) as opened:
        if problem := call_with_test_message(opened, number, OWNER.name):
            raise SpoorkitError(f"The test call to webhook {number} failed. {problem}")


def call_with_test_message(project: Project, number: int, by: str) -> str:
    """Post a test message, and store and return why it failed. An empty string means success."""
    with project.read() as db:
        hook, title = webhooks.find_webhook(db, number), read_settings(db).title
    text = f"Test call to webhook {number}. Nothing was seen."
    fields = {"id": secrets.token_hex(10), "kind": "test", "project": title, "device": None, "text": text}
    problem = post_alert(hook.url, hook.body_format, fields)
    with project.write() as write:
        alerts.record_test_call(write, number, problem)
        write.log(by, "test webhook", f"webhook {number}")
    return problem


def post_alert(url: str, body_format: BodyFormat, fields: Mapping[str, Any]) -> str:
    """Return why the call failed, or an empty string. Redirects are not followed, and the response is not read."""
    is_direct = is_loopback(Address.parse(url, plain_text=True).host)
    url, body = build_request(url, body_format, fields)
    try:
        with httpx2.stream("POST", url, json=body, timeout=_TIMEOUT_S, trust_env=not is_direct) as response:
            advice = {400: " Check its message format.", 429: " It limits the rate of calls."}.get(
                response.status_code, " Check its address." if response.status_code < 500 else ""
            )
            return "" if response.is_success else f"It answered with status {response.status_code}.{advice}"
    except httpx2.TimeoutException:
        return f"It did not answer within {_TIMEOUT_S} seconds."
    except httpx2.HTTPError, httpx2.InvalidURL:
        return "It cannot be reached, or its certificate is not trusted."


def check_webhooks(project: Project) -> list[Webhook]:
    """Return the webhooks with their warnings, against the packs that the devices run or have been assigned."""
    with project.read() as db:
        hooks = webhooks.list_webhooks(db)
        if not any(hook.species for hook in hooks):
            return hooks
        names = sorted({name for hook in hooks for name in hook.species})
        classes_by_pack = _read_device_classes(project, db)
        # The check takes 0.2 s with SpeciesNet's taxonomy, and the Devices page asks every two seconds.
        inputs = (
            names,
            tuple(
                db.execute(select(func.count(), func.max(schema.labels.c.revision)).select_from(schema.labels)).one()
            ),
            classes_by_pack,
            [manifest.hash for manifest in store.installed()],
        )
        cached_inputs, warnings = _warning_cache.get(project, (None, {}))
        if inputs != cached_inputs:
            warnings = _check_names(names, read_labels(db), classes_by_pack)
            _warning_cache[project] = inputs, warnings
    return [replace(hook, warnings=[text for name in hook.species for text in warnings[name]]) for hook in hooks]


def check_spelling(project: Project, names: Sequence[str]) -> list[str]:
    """Return a warning for each of `names` that no label or installed pack has."""
    if not names:
        return []
    with project.read() as db:
        return [text for warnings in _check_names(names, read_labels(db), {}).values() for text in warnings]


def _check_names(
    names: Sequence[str], labels: Mapping[int, Label], classes_by_pack: Mapping[str, Sequence[Label]]
) -> dict[str, list[str]]:
    label_ids = index_labels(labels)
    labels_by_pack = {
        pack: [labels.get(label_ids.get(label.key, 0), label) for label in classes]
        for pack, classes in classes_by_pack.items()
    }
    checker = webhooks.NameChecker(list(labels.values()), labels_by_pack)
    return {name: checker.check_name(name) for name in names}


def _read_device_classes(project: Project, db: Connection) -> dict[str, list[Label]]:
    """Return the classes of each classifier pack on a device, under the pack's and the devices' names."""
    device_names, classes = defaultdict(list), {}
    installed = {manifest.hash[:12]: manifest for manifest in store.installed()}
    running = {device.number: device.model for device in devices.describe_devices(db)}
    for device in devices.in_service(db):
        release = devices.release_of(device)
        pack_id = release.model if release else running[device.id]
        device_names[pack_id].append(device.name)
        if pack_id in classes:
            continue
        with suppress(SpoorkitError, OSError):  # a pack that cannot be read here cannot be checked
            if release:
                digests, cache = {file.name: file.sha256 for file in release.files}, project.folder / "cache/releases"
                manifest = read_json(project.kept.get(digests[MANIFEST], cache), Manifest, "a manifest")
                paths = [project.kept.get(digests[name], cache) for name in _list_label_files(manifest)]
            elif installed_manifest := installed.get(pack_id.partition("@")[2]):
                manifest = installed_manifest
                paths = [store.open_pack(manifest.name).folder / name for name in _list_label_files(manifest)]
            else:
                continue
            classes[pack_id] = _read_classes(manifest.hash, _get_subject(manifest), *paths)
    return {
        f"the pack {pack_id.partition('@')[0]} (on {listed(device_names[pack_id], 3)})": pack_classes
        for pack_id, pack_classes in classes.items()
        if pack_classes
    }


def _list_label_files(manifest: Manifest) -> list[str]:
    return [stage.labels for stage in manifest.stages.values() if isinstance(stage, ClassifierStage)]


def _get_subject(manifest: Manifest) -> Kind:
    subjects = [stage.subject for stage in manifest.stages.values() if isinstance(stage, ClassifierStage)]
    return Kind(subjects[-1]) if subjects else Kind.ANIMAL


@lru_cache(16)
def _read_classes(_pack_hash: str, subject: Kind, *paths: Path) -> list[Label]:
    return [Label.of(kind_of(taxon, subject), taxon) for path in paths for taxon in read_taxa(path)]
