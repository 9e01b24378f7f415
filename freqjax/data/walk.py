"""Lists the images below a folder."""

import os
from pathlib import Path

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def image_files(folder: Path) -> list[Path]:
    """The images below a folder, sorted, hidden ones apart."""
    files = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [name for name in children if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.suffix.lower() in SUFFIXES)
