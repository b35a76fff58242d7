"""Images in the log. A frame is stored as its text, which takes an eighth of the bytes."""

from nightloom.context.frames import Page, Shape, draw
from nightloom.providers.messages import Image
from nightloom.session.entries.base import StoredImage
from nightloom.session.log import SessionLog

FRAME_TEXT = "text/plain"


def stored_frame(page: Page, blob: str) -> StoredImage:
    return StoredImage(blob=blob, media_type=FRAME_TEXT, width=page.width, height=page.height)


def load_image(log: SessionLog, stored: StoredImage) -> Image:
    if stored.media_type != FRAME_TEXT:
        return log.image(stored)
    page = Page(log.blob(stored.blob).decode(), stored.width, stored.height)
    return draw(page, Shape(stored.width, stored.height))
