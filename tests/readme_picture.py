"""Draws docs/timeline.png: stages 2 and 5 on the page, as Chromium shows it.

Run it with `.venv/bin/python tests/readme_picture.py`, or give it the result files of the two stages.
"""

import base64
import math
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

from playwright.sync_api import sync_playwright

from support import ROOT, TLSLAB

_WITHOUT_DETAILS = "document.querySelectorAll('.timeline :is(h3, details)').forEach((part) => part.remove())"
_PIXELS = """async (png) => {
    const image = await createImageBitmap(await (await fetch("data:image/png;base64," + png)).blob());
    const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const bytes = canvas.getImageData(0, 0, image.width, image.height).data;
    return [image.width, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))];
}"""
_LEAST_DISTANCE = 24


def with_few_colours(width: int, rgba: bytes) -> bytes:
    """Return a PNG with a small palette, which has a third of a screenshot's size."""
    pixels = [rgba[start : start + 3] for start in range(0, len(rgba), 4)]
    palette: list[bytes] = []
    nearest = {}
    for rank, (colour, _) in enumerate(Counter(pixels).most_common()):
        if rank < 8 or all(math.dist(colour, other) > _LEAST_DISTANCE for other in palette):
            palette.append(colour)
        nearest[colour] = palette.index(min(palette, key=lambda other: math.dist(colour, other)))
    rows = [
        bytes([0, *map(nearest.__getitem__, pixels[at : at + width])]) for at in range(0, len(pixels), width)
    ]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, len(rows), 8, 3, 0, 0, 0),
        b"PLTE" + b"".join(palette),
        b"IDAT" + zlib.compress(b"".join(rows), 9),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def explained(stage: str, folder: Path) -> Path:
    path = folder / f"{stage}.json"
    subprocess.run([TLSLAB, "explain", stage, "--python", "3.7", "--budget", "0", "--json", path], check=True)
    return path


def draw(page_file: Path, image: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1000, "height": 1000})
        page.goto(page_file.as_uri())
        page.evaluate(_WITHOUT_DETAILS)
        figure = page.locator(".timeline").first
        figure.evaluate("(figure) => (figure.style.padding = '12px')")
        width, text = browser.new_page().evaluate(_PIXELS, base64.b64encode(figure.screenshot()).decode())
    image.write_bytes(with_few_colours(width, base64.b64decode(text)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = sys.argv[1:] or [explained(stage, folder) for stage in ("2", "5")]
        subprocess.run([TLSLAB, "report", *files, "--format", "html", "-o", folder / "page.html"], check=True)
        draw(folder / "page.html", ROOT / "docs" / "timeline.png")
