"""Finds a prepared data set and its splits from `data.path`."""

import logging
import re
import shlex
from pathlib import Path

from etils import epath
from tensorflow_datasets.core.constants import get_default_data_dir

from freqjax import paths
from freqjax.data.layout import NAMING_SPLITS, Layout
from freqjax.data.tfds.dataset import Dataset, Split
from freqjax.data.tfds.unlabelled import NAMES, refuse_unlabelled
from freqjax.errors import InputError, suggestion

_PREFIX, _INFO = "tfds:", "dataset_info.json"
_VERSION = r"\d+\.\d+\.\d+"
_PACKAGES = (
    "tensorflow-cpu tensorflow-datasets apache-beam importlib-resources mlcroissant "
    "opencv-python-headless pillow"
)
_DEFAULT_CONFIGS = {"cityscapes": "semantic_segmentation", "coco": "2017_panoptic"}
_BUILD_FLAGS = {"lvis": ["--beam_pipeline_options=runner=FnApiRunner"]}
_SPLIT_ALIASES = {"scene_parse150": {"validation": "test"}}

_log = logging.getLogger(__name__)


def is_tfds(root: Path) -> bool:
    """Whether `data.path` is tfds:NAME, is in a bucket, or is a prepared data set's folder."""
    folders = (file.parent for up in ("", "*.*.*/") for file in root.glob(f"{up}features.json"))
    return str(root).startswith((_PREFIX, "gs:")) or any((f / _INFO).exists() for f in folders)


def find_splits(root: Path, cache_dir: str, task: str) -> Layout[Split]:
    """The splits of the newest version that fits `root`.

    Args:
        root: [tfds:]FOLDER[:VERSION], or tfds:NAME[/CONFIG][:VERSION].
        cache_dir: Is searched for a name before TFDS's own directory is.
        task: Decides whether a data set that is not there would be worth preparing.
    """
    dataset = Dataset(_find_folder(root, cache_dir, task))
    names = {name: name for name in dataset.info.splits}
    aliases = _SPLIT_ALIASES.get(dataset.name, {}).items()
    names = {alias: name for alias, name in aliases if name in names} | names
    splits = [(alias, Split(dataset.folder, name, dataset)) for alias, name in names.items()]
    format = f"TFDS {dataset.title} {dataset.info.version}"
    _log.info("Reading %s as %s", dataset.folder, format)
    return Layout(root, splits, lambda _: NAMING_SPLITS, format=format)


def _find_folder(root: Path, cache_dir: str, task: str) -> epath.Path:
    text = re.sub("^gs:/+", "gs://", str(root).removeprefix(_PREFIX))  # A Path drops one slash.
    name, *versions = re.split(r":(?=[\d*.]+$)", text)
    version = "".join(versions)
    if name.startswith(("gs://", "/", "~", ".")):
        if found := _search(paths.resolve("data.path", name), version, task):
            return found
        raise InputError(
            f"{text} holds no prepared TFDS data set. Give the folder that has its {_INFO}."
            + " Other data must be copied from the bucket, or mounted." * paths.is_bucket(name)
        )
    if not re.fullmatch(r"\w[^*?\[]*", name):
        raise InputError(f"data.path is {root}; write it as tfds:NAME[/CONFIG][:VERSION].")
    given = filter(None, (cache_dir, get_default_data_dir()))
    data_dirs = list(dict.fromkeys(paths.resolve("data.cache_dir", folder) for folder in given))
    for data_dir in data_dirs:
        if found := _search(data_dir / name, version, task):
            return found
    refuse_unlabelled(name, task)
    raise _unprepared(name, version, data_dirs)


def _search(folder: epath.Path, version: str, task: str) -> epath.Path | None:
    """`_newest`, with a plain error for a bucket that cannot be reached."""
    try:
        return _newest(folder, version, task)
    except Exception as error:  # gcsfs has error types of its own, and may not be installed.
        if isinstance(error, InputError) or not paths.is_bucket(folder):
            raise
        raise InputError(
            f"Cannot list {folder} ({error!s:.300}). That takes freqjax's gcs extra, and "
            "credentials that may read the bucket."
        ) from error


def _newest(folder: epath.Path, version: str, task: str) -> epath.Path | None:
    """`folder` is that of a version, of a config, or of a data set with any number of configs."""
    if (folder / _INFO).exists():
        return folder
    found = [
        file.parent
        for up in ("", "*/")
        for file in folder.glob(f"{up}{version or '*.*.*'}/{_INFO}")
        if re.fullmatch(_VERSION, file.parent.name)  # An unfinished one has a longer name.
    ]
    if len(configs := sorted({path.parent.name for path in found})) > 1:
        if (default := _DEFAULT_CONFIGS.get(folder.name)) in configs:
            return _newest(folder / default, version, task)
        refuse_unlabelled(folder.name, task)
        raise InputError(
            f"{folder} has the configs {', '.join(configs)}. Add one to data.path, after a slash."
        )
    return max(found, key=lambda path: [*map(int, path.name.split("."))], default=None)


def _unprepared(name: str, version: str, data_dirs: list[epath.Path]) -> InputError:
    """The command names a config, or TFDS would build them all. It builds on a local disk."""
    config = _DEFAULT_CONFIGS.get(name)
    wanted = name + f"/{config}" * bool(config) + f":{version}" * bool(version)
    local = next((path for path in data_dirs if not paths.is_bucket(path)), "tensorflow_datasets")
    build = [wanted, f"--data_dir={local}", *_BUILD_FLAGS.get(name, ())]
    typo = "" if name.partition("/")[0] in NAMES else suggestion(name, NAMES)
    copying = f"\nThen copy its folder into {data_dirs[0]}." * paths.is_bucket(data_dirs[0])
    return InputError(
        f"{wanted} is not prepared in {' or '.join(map(str, data_dirs))}.{typo} If it is "
        f"elsewhere, set data.path to the folder that has its {_INFO}. Preparing it needs "
        "TensorFlow, so do that in an environment of its own:\n"
        f"  python3 -m venv tfds-env && tfds-env/bin/pip install {_PACKAGES}\n"
        f"  tfds-env/bin/tfds build {shlex.join(build)}{copying}"
    )
