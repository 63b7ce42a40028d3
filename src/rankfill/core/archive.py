"""Model files: a zip of numpy arrays with a JSON header. Nothing is pickled, so opening one runs no code."""

import dataclasses
import importlib
import json
import os
import zipfile
import zlib
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import numpy as np

from rankfill.core.atomic import replacing
from rankfill.core.errors import RankfillError

FORMAT_VERSION = 1

Class = TypeVar("Class", bound=type)
_AS_TEXT: dict[str, Any] = {kind.__name__: kind for kind in (UUID, Decimal, bytes, date, datetime)}  # For ids.
_classes: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Let instances be saved: a dataclass by its fields, any other class by its attributes.

    The class's name and those of its fields are part of the file format.
    """
    _classes[cls.__name__] = cls
    return cls


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": [_encode(item, arrays) for item in value]}
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if type(value) in _AS_TEXT.values():
        return {"text": value.hex() if isinstance(value, bytes) else str(value), "of": type(value).__name__}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encode(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if _classes.get(type(value).__name__) is not type(value):
        raise RankfillError(f"Cannot save a model that holds a {type(value).__name__}.")
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
    return {"class": type(value).__name__, **_encode({name: getattr(value, name) for name in names}, arrays)}


def _decode(node: Any, arrays: Any) -> Any:
    match node:
        case {"class": name, "dict": fields}:
            instance: Any = object.__new__(_classes[name])
            vars(instance).update(_decode({"dict": fields}, arrays))
            return instance
        case {"dict": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"array": name}:
            return arrays[name]
        case {"objects": items}:
            return np.fromiter((_decode(item, arrays) for item in items), object, len(items))
        case {"text": text, "of": name}:
            return getattr(_AS_TEXT[name], "fromhex", getattr(_AS_TEXT[name], "fromisoformat", _AS_TEXT[name]))(text)
        case {"list": items}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
    return node


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write `model` to one file, atomically."""
    arrays: dict[str, Any] = {}
    header = {"format": "rankfill", "version": FORMAT_VERSION, "model": _encode(model, arrays)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load(path: str | os.PathLike[str], homes: dict[str, str]) -> Any:
    """Read a model. `homes` gives the module that defines each kind of model, which is imported on demand."""
    try:
        with (
            Path(path).expanduser().open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
        ):
            header = json.loads(arrays["header"].tobytes())
            if header["version"] > FORMAT_VERSION:
                raise RankfillError(
                    f"{path} has model format {header['version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade rankfill."
                )
            importlib.import_module(homes[header["model"]["class"]])
            return _decode(header["model"], arrays)
    except RankfillError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise RankfillError(f"Cannot read {path}: {error.strerror}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise RankfillError(f"{path} is not a rankfill model, or it is damaged ({error}).") from error


def is_archive(path: str) -> bool:
    """Whether the file begins as a model file does, so that even a damaged one is known for what it is."""
    if not (file := Path(path).expanduser()).is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        start = stream.read(40)
    return start.startswith(b"PK") and start.endswith(b"header.npy")
