"""Version 1 of the device envelope, implemented without spoorkit's code, so that a change to either shows."""

import hmac
import json
import tomllib
import zlib

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

REQUEST_HEADER_BYTES, REPLY_HEADER_BYTES, NONCE_BYTES = 21, 33, 12


def read_secret(config_path):
    return bytes.fromhex(tomllib.loads(config_path.read_text("utf-8"))["secret"])


def decode_request(secret, envelope):
    """Return the JSON of a request: its message, then the size of each attachment."""
    return _decode(secret, b"to the hub", envelope, REQUEST_HEADER_BYTES)


def decode_reply(secret, envelope):
    return _decode(secret, b"to the device", envelope, REPLY_HEADER_BYTES)


def _decode(secret, purpose, envelope, header_bytes):
    header, cipher = envelope[:header_bytes], ChaCha20Poly1305(hmac.digest(secret, purpose, "sha256"))
    content = cipher.decrypt(header[-NONCE_BYTES:], envelope[header_bytes:], header)
    return json.loads(zlib.decompressobj(-zlib.MAX_WBITS).decompress(content))
