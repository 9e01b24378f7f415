"""Folders that may be local or in a Cloud Storage bucket."""

import os

from etils import epath

from freqjax.errors import InputError


def is_bucket(path: object) -> bool:
    """Whether a path is a gs:// one."""
    return str(path).startswith("gs://")


def resolve(name: str, path: str | os.PathLike[str]) -> epath.Path:
    """An absolute path. Any other URL is refused, or it would become an oddly named folder."""
    if is_bucket(path):
        import fsspec

        # Other hosts write there too, so a remembered listing would be wrong.
        fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
        return epath.Path(path)
    if "://" in str(path):
        raise InputError(f"{name} must be a folder or a gs:// path, got {path}.")
    return epath.Path(os.path.abspath(os.path.expanduser(path)))


def copy_file(source: epath.PathLike, target: epath.PathLike) -> None:
    """Copies between any two places, in blocks."""
    with epath.Path(source).open("rb") as reader, epath.Path(target).open("wb") as writer:
        while block := reader.read(2**24):
            writer.write(block)
