"""Pictures, made small enough for every provider."""

from io import BytesIO
from typing import BinaryIO

from nightloom.providers.messages import Image
from nightloom.tools.base import ToolError

FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
LONGEST_SIDE = 1568
LARGEST_PNG_BYTES = 1 << 20
MOST_PIXELS = 50_000_000


def load_image(stream: BinaryIO) -> Image | None:
    """None if the file is no picture."""
    from PIL import Image as pillow
    from PIL import ImageOps, UnidentifiedImageError

    try:
        source = pillow.open(stream, formats=FORMATS)
        source.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
        if source.width * source.height > MOST_PIXELS:
            raise ToolError(f"The image is too large to show: {source.width}x{source.height}.")
        upright = ImageOps.exif_transpose(source).convert("RGBA")
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise ToolError(f"The image cannot be shown: {error}") from error
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture = pillow.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)
    for kind in ("png", "jpeg"):
        picture.save(encoded := BytesIO(), kind, quality=85)
        if encoded.tell() <= LARGEST_PNG_BYTES:
            break
    return Image(f"image/{kind}", encoded.getvalue(), *picture.size)
