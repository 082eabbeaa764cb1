"""Shrinks JPEG pictures in a pool of processes, and stores them as PNG in the main one."""

from __future__ import annotations

import argparse
import io
import multiprocessing

from PIL import Image


def shrink(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg)).resize((160, 120), Image.Resampling.LANCZOS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=1)
    photo = io.BytesIO()
    Image.effect_mandelbrot((1600, 1200), (-2, -1.2, 1, 1.2), 60).convert("RGB").save(photo, "jpeg", quality=30)
    with multiprocessing.Pool(parser.parse_args().processes) as pool:
        for thumbnail in pool.imap_unordered(shrink, [photo.getvalue()] * 200):
            thumbnail.save(io.BytesIO(), "png")


if __name__ == "__main__":
    main()
