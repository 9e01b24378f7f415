"""Any other layout: two glob patterns say where the images and the masks are."""

import collections
import glob
import re
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats import pairing
from freqjax.data.formats.classes import read_classes
from freqjax.data.formats.records import Contents, Source
from freqjax.data.layout import Layout
from freqjax.errors import InputError

NAME = "images and masks by glob patterns"

_KEYS = ("data.image_glob", "data.mask_glob")
# A run of wildcards is one token. One character in brackets stands for itself.
_TOKEN = re.compile(r"(\*\*/)|((?:[*?]|\[.[^]]+\])+)|\[(.)\]|(.)")
_SUFFIX = re.compile(r"\.[^./]*$")


def find(root: Path, image_glob: str, mask_glob: str) -> Layout[Source]:
    """An image and its mask are the files for which the wildcards stand for the same text.

    If the masks' pattern has one more wildcard, that tells apart the masks of an image's objects.
    """
    images, masks = map(_matches, (root, root), _KEYS, (image_glob, mask_glob))
    if images.keys() < masks.keys():  # Patterns such as *_image.png and *.png.
        masks = {file: parts for file, parts in masks.items() if file not in images}
    images = {file: parts for file, parts in images.items() if file not in masks}
    if not images:
        raise InputError(f"{' and '.join(_KEYS)} match the same files; make them differ.")
    # Wildcards that only the images have stand for folders, which the masks do not repeat.
    count = len(next(iter(masks.values())))
    names = {file: "/".join(parts[-count:]) for file, parts in (images | masks).items()}
    # A mask is in the split of its image, whatever its own folder is called.
    image_of = {names[file]: file for file in images}
    masks_at = collections.defaultdict(list)
    for mask in masks:
        image = image_of.get(names[mask]) or image_of.get(names[mask].rpartition("/")[0])
        masks_at[image or mask].append(mask)

    def scan(files: list[Path]) -> Contents:
        own_images = [(names[file], file) for file in files if file in images]
        own_masks = [(names[mask], mask) for file in files for mask in masks_at.get(file, ())]
        where = f"that matches {mask_glob}"
        return pairing.pair(own_images, own_masks, [], where, **read_classes(root))

    return pairing.divide(root, dict.fromkeys([*images, *masks_at]), scan, NAME)


def _matches(root: Path, key: str, pattern: str) -> dict[Path, tuple[str, ...]]:
    """The images that match, each with the text that the wildcards stand for, suffix apart."""
    if not pattern:
        raise InputError(f"Set both {' and '.join(_KEYS)}, or neither.")
    relative = Path(pattern.replace("\\", "/"))
    relative = relative.relative_to(root) if relative.is_relative_to(root) else relative
    if relative.is_absolute() or ".." in relative.parts:
        raise InputError(f"{key}={pattern} leaves {root}. Set data.path to a folder above it.")
    regex = re.compile(_TOKEN.sub(_as_regex, _SUFFIX.sub("", str(relative))))
    if not regex.groups:
        raise InputError(f"{key}={pattern} needs a * for the name, as in images/*.jpg.")
    suffixes = {*walk.SUFFIXES, walk.ARRAY_SUFFIX}
    found = {}
    for name in sorted(glob.iglob(str(relative), root_dir=root, recursive=True)):
        match = regex.fullmatch(_SUFFIX.sub("", name))
        if match and (root / name).suffix.lower() in suffixes:
            found[root / name] = match.groups()
    if not found:
        raise InputError(
            f"{key}={pattern} matches no image in {root}. Mend it, or set both patterns to '' to "
            "look for a known format."
        )
    return found


def _as_regex(token: re.Match[str]) -> str:
    folders, wildcards, bracketed, plain = token.groups()
    return "(.*/|)" if folders else "([^/]*)" if wildcards else re.escape(bracketed or plain)
