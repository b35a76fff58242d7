"""Signatures that tie reasoning to its model, its text and the conversation before it."""

import base64
import hashlib

PART_LENGTH = 16


def sign(model: str, text: str, prefix: bytes) -> str:
    digests = (hashlib.sha256(part).digest() for part in (model.encode(), text.encode(), prefix))
    return "".join(base64.b64encode(digest).decode()[:PART_LENGTH] for digest in digests)


def is_genuine(signature: str, model: str, text: str) -> bool:
    """Whether this model signed this text, after whatever conversation."""
    return signature[:-PART_LENGTH] == sign(model, text, b"")[:-PART_LENGTH]
