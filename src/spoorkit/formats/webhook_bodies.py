"""The request that tells a webhook of an alert: spoorkit's own JSON, or a Slack or Discord message."""

import html
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal
from urllib.parse import parse_qs, urlsplit

BodyFormat = Literal["auto", "json", "slack", "discord"]
_DISCORD_HOST = re.compile(r"(\w+\.)?discord(app)?\.com")
_DISCORD_MARKUP = re.compile(r"[\\*_~`|<>#@:\[\]()-]|(?<=\d)\.(?= )")
_DISCORD_SUPPRESS_EMBEDS = 1 << 2
_MAX_TEXT_LENGTH = 250
"""Of each piece of users' text. Two such pieces, escaped, fit Discord's limit of 2,000 and Slack's of 3,000."""


def resolve_body_format(url: str, body_format: BodyFormat) -> BodyFormat:
    """Return `body_format`, or for `auto` the format that the service at `url` needs."""
    if body_format != "auto":
        return body_format
    parts = urlsplit(url)
    # Slack's workflow triggers and Discord's Slack-compatible endpoint read the `text` of spoorkit's own JSON.
    if parts.hostname in ("hooks.slack.com", "hooks.slack-gov.com") and parts.path.startswith("/services/"):
        return "slack"
    is_discord = _DISCORD_HOST.fullmatch(parts.hostname or "") and not parts.path.rstrip("/").endswith("/slack")
    return "discord" if is_discord else "json"


def build_request(url: str, body_format: BodyFormat, alert: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the URL and JSON body for `alert`, whose fields have passed the privacy gate."""
    match resolve_body_format(url, body_format):
        case "slack":
            text = _format_message(alert, lambda piece: html.escape(piece, quote=False))
            block = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
            return url, {"text": text, "blocks": [block], "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        case "discord":
            parts = urlsplit(url)
            # Without `wait`, Discord reports success for a message that it did not save.
            if "wait" not in parse_qs(parts.query):
                url = parts._replace(query=f"{parts.query}&wait=true".lstrip("&")).geturl()
            text = _format_message(alert, lambda piece: _DISCORD_MARKUP.sub(r"\\\g<0>", piece))
            return url, {"content": text, "allowed_mentions": {"parse": []}, "flags": _DISCORD_SUPPRESS_EMBEDS}
        case _:
            # Chat services that accept this body read these characters as links and mentions.
            return url, {**alert, "text": alert["text"].translate(str.maketrans("<>[]@", "()() "))}


def _format_message(alert: Mapping[str, Any], escape: Callable[[str], str]) -> str:
    project, text = (escape(" ".join(alert[name].split())[:_MAX_TEXT_LENGTH]) for name in ("project", "text"))
    details = []
    if captured_at := alert.get("captured_at"):
        details.append(f"Captured {captured_at.replace('T', ' ')}")
    if alert.get("score") is not None:
        details.append(f"score {alert['score']:.2f}")
    if alert.get("latitude") is not None:
        details.append(f"near {alert['latitude']:g}, {alert['longitude']:g} (rounded to {alert['grid_degrees']:g}°)")
    return f"{project}: {text}\n{'; '.join(details)}".rstrip()
