"""How much a data set may hold. Readers check these before they take the memory."""

import math

from mnistsearch.core.errors import InputError

MAX_IMAGES = 2_000_000
MAX_CLASSES = 10_000
MAX_CHANNELS = 16
#: Of every kind, under a folder or in an archive.
MAX_FILES = 2 * MAX_IMAGES
#: The longest side that images are trained at.
MAX_SIDE = 512
#: All splits together after resizing, at a byte for each pixel and channel.
MAX_BYTES = 2_000_000_000
#: A source's arrays, or the files in its archives, as they are stored, unpacked.
MAX_STORED_BYTES = 4_000_000_000
#: One image before resizing.
MAX_IMAGE_PIXELS = 120_000_000
#: One line of a CSV file, in characters.
MAX_LINE = 32_000_000
#: A JSON file of labels, in characters.
MAX_JSON = 500_000_000


def check_count(count: int, source: object) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{source} holds more than {MAX_IMAGES:,} images. Use fewer.")


def check_image(height: int, width: int, source: object) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        raise too_large(source)


def too_large(source: object) -> InputError:
    return InputError(
        f"{source} has more than {MAX_IMAGE_PIXELS / 1e6:g} megapixels in one image. "
        "Make it smaller."
    )


def check_files(count: int, source: object) -> None:
    if count > MAX_FILES:
        raise InputError(f"{source} holds more than {MAX_FILES:,} files. Use fewer.")


def check_pixels(count: int, shape: tuple[int, ...], source: object) -> None:
    check_count(count, source)
    if (needed := count * math.prod(shape)) > MAX_BYTES:
        raise InputError(
            f"{source} holds {count:,} images, which at {'x'.join(map(str, shape))} take "
            f"{needed / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:g} GB. "
            "Lower --image-size, add --grey, or use fewer images."
        )


def check_stored(size: int, source: object) -> None:
    if size > MAX_STORED_BYTES:
        raise InputError(
            f"{source} unpacks to {size / 1e9:,.1f} GB; the limit is "
            f"{MAX_STORED_BYTES / 1e9:g} GB. Save fewer or smaller images, as bytes."
        )


def check_archive(size: int, source: object) -> None:
    if size > MAX_STORED_BYTES:
        raise InputError(
            f"{source} unpacks to more than {MAX_STORED_BYTES / 1e9:g} GB, the limit for archives. "
            "Unpack it, and give the folder."
        )
