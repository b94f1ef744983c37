"""Whether the generated camera code gives `predict`'s bytes and answers, and what it costs.

    python benchmarks/camera.py [--count 200]

The pages are the synthetic ones of photos.py, at 320x240. Instructions are counted in an emulator.
"""

import argparse
import io
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from emulator import Firmware
from PIL import Image

from mnistsearch import datasets, training
from mnistsearch.cli import output
from mnistsearch.export import camera

MODEL = Path(__file__).parents[1] / "studies/results/mnist-984.keras"
QVGA = 320, 240

# Each frame follows its width, height, format and bytes a row. A row gets a block of its own size,
# so that a sanitizer sees any reading beyond it.
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model_camera.h"

int main(void)
{
    static model_camera camera;
    static uint8_t image[IMAGE_BYTES];
    int32_t head[4];

    while (fread(head, sizeof head, 1, stdin)) {
        const size_t bytes = (size_t)head[3];
        uint8_t *frame = malloc(bytes * (size_t)head[1]), *row = malloc(bytes);
        int32_t found[3] = {0, 0, 0};

        if (!fread(frame, bytes, (size_t)head[1], stdin)) return 1;
        memset(&camera, 0xa5, sizeof camera);
        if (model_camera_begin(&camera, head[0], head[1], (model_format)head[2], image)) {
            do {
                found[0] += camera.y == 0;
                memcpy(row, frame + bytes * (size_t)camera.y, bytes);
            } while (!model_camera_feed(&camera, row));
#ifdef MODEL_CLASSES
            model_camera_frame(&camera, frame, head[0], head[1], (model_format)head[2], NULL);
            found[1] = camera.answer, found[2] = camera.unknown;
#endif
        }
        fwrite(found, sizeof found, 1, stdout);
        fwrite(image, sizeof image, 1, stdout);
        free(frame), free(row);
    }
    return 0;
}
"""


def encoded(picture, form):
    """A colour picture's frame in a format, and the picture that this frame holds."""
    red, green, blue = picture.astype(np.int32).transpose(2, 0, 1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    if form == "RGB888":
        return picture, picture
    if form == "GREY":
        return (grey := np.rint(luma).astype(np.uint8)), grey
    if form.startswith("RGB565"):
        red, green, blue = red >> 3, green >> 2, blue >> 3
        frame = (red << 11 | green << 5 | blue).astype(">u2" if "SWAPPED" in form else "<u2")
        held = red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2
        return frame, np.dstack(held).astype(np.uint8)
    y = np.rint(luma)
    u, v = (
        np.rint(each[:, ::2]).clip(-128, 127) for each in ((blue - y) / 1.772, (red - y) / 1.402)
    )
    chroma = np.dstack([u, v]).reshape(y.shape) + 128
    frame = np.dstack([chroma, y] if "SWAPPED" in form else [y, chroma]).astype(np.uint8)
    u, v = u.repeat(2, axis=1), v.repeat(2, axis=1)
    shifts = 91881 * v, -22554 * u - 46802 * v, 116130 * u  # libjpeg's, in 65,536ths
    held = np.floor(y[..., None] + np.dstack(shifts) / 65536 + 0.5)
    return frame, held.clip(0, 255).astype(np.uint8)


def through_camera(preparation, frames, sources=None, build=("cc", "-O2")):
    """For each (format, frame): the `passes` over it, the `image`, and its `answer` and `unknown`.

    The last two need the `sources` of the C form.
    """
    shape = tuple(preparation[key] for key in ("height", "width", "channels"))
    formats, given = list(camera.formats(preparation)), io.BytesIO()
    for form, frame in frames:
        height, width = frame.shape[:2]
        given.write(struct.pack("4i", width, height, formats.index(form), frame.nbytes // height))
        given.write(frame.tobytes())
    sources = {**(sources or camera.files(preparation, "model", runs=False)), "driver.c": DRIVER}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_text(text)
        units = [name for name in sources if name.endswith(".c")]
        size = f"-DIMAGE_BYTES={np.prod(shape)}"
        subprocess.run([*build, size, *units, "-o", "driver"], cwd=folder, check=True)
        written = subprocess.check_output([Path(folder, "driver")], input=given.getvalue())
    record = [("passes", "i4"), ("answer", "i4"), ("unknown", "i4"), ("image", "u1", shape)]
    return np.frombuffer(written, record)


def on_core(preparation, form, frame, core, count=True):
    """The camera alone, built for a core, and its run on one frame. The scores are the image."""
    size = preparation["height"] * preparation["width"] * preparation["channels"]
    height, width = frame.shape[:2]
    alone = f"""
        #include "model_camera.h"
        static model_camera camera;
        static uint8_t image[{size}];
        const uint8_t *model_scores(const void *frame) {{
            model_camera_frame(&camera, frame, {width}, {height}, MODEL_{form}, image);
            return image;
        }}
        void model_predict(void) {{}}
    """
    sources = {"model.c": alone, "model.h": f"#define MODEL_CLASSES {size}"}
    sources |= camera.files(preparation, "model", runs=False)
    firmware = Firmware(sources, core, "-O2")
    run = firmware.run(frame.view(np.uint8), count=count)
    return firmware.flash, firmware.buffers - size + run.stack, run


def main():
    import photos

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=200, help="pages of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    mnist, model = datasets.load(), training.load(MODEL.read_bytes())
    rows = []
    for name, make in photos.cases(mnist.validation, options.count, options.seed, QVGA).items():
        pages, digits = zip(*map(make, range(options.count)), strict=True)
        frames, held = zip(
            *(encoded(np.asarray(x.convert("RGB")), "RGB565") for x in pages), strict=True
        )
        found = through_camera(mnist.preparation, [("RGB565", frame) for frame in frames])
        prepared = [datasets.prepare_image(Image.fromarray(x), mnist.preparation)[0] for x in held]
        c, python = (
            training.logits(model, np.array(x)).argmax(axis=1) for x in (found["image"], prepared)
        )
        shares = (f"{np.mean(a == b):.1%}" for a, b in ((c, digits), (python, digits), (c, python)))
        if min(digits) >= 0:
            rows.append([name, *shares, f"{found['passes'].mean():.1f}"])
    output.print_table(["page", "right in C", "right in predict", "same answer", "passes"], rows)

    digit = Image.fromarray(mnist.validation.images[0, ..., 0])
    page = np.asarray(photos.photo(digit, np.random.default_rng(1), [], QVGA))
    plain = {"height": 96, "width": 96, "channels": 3, "background": None, "ink": None}
    rows = []
    for name, preparation in ("96x96 colour", plain), ("MNIST, framing", mnist.preparation):
        for form in "GREY", "RGB565", "YUV422":
            frame, cells = encoded(page, form)[0], []
            for core in "m4", "m0":
                flash, ram, run = on_core(preparation, form, frame, core)
                cells += [f"{run.instructions / 1e6:.1f}", f"{flash:,}", f"{ram:,}"]
            rows.append([name, form, *cells, f"{camera.figures(preparation)['ram_bytes']:,}"])
    print()
    columns = [f"{core} {x}" for core in ("M4", "M0") for x in ("million instr.", "flash", "RAM")]
    output.print_table(["model", "320x240 frame", *columns, "RAM shown"], rows)


if __name__ == "__main__":
    main()
