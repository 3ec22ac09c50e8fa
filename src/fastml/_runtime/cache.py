"""The disk cache of compiled kernels: one immutable, checksummed file for each kernel and signature.

Numba's own cache fails where nothing is writable, and runs old code after a callee in another file changes.
This one touches Numba's internals. Any failure here means: compile in memory.
"""

import hashlib
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

KEPT_GENERATIONS = 8
_CHECKSUM_BYTES = 32
_NAME_DIGITS = 32


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_NAME_DIGITS]


@cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


# Read at import, so that an upgrade under a running process cannot file old code under the new key.
_PACKAGE = Path(__file__).parent.parent
_SOURCES = [_file_digest(path) for part in ("_runtime", "_kernels") for path in sorted((_PACKAGE / part).rglob("*.py"))]


def cache_folder() -> Path:
    """`FASTML_CACHE_DIR`, or else the user's own cache folder."""
    return Path(os.environ.get("FASTML_CACHE_DIR") or platformdirs.user_cache_dir("fastml", appauthor=False))


def _generation(codegen: Any) -> Path:
    """The folder for this source, CPU, set of compiler settings and set of versions."""
    config = numba.config
    settings = (config.BOUNDSCHECK, repr(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE, config.ENABLE_AVX)
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    return cache_folder() / f"kernels-{_digest(_SOURCES, codegen.magic_tuple(), settings, versions)}"


def _prune(folder: Path) -> None:
    """Delete all but the generations used most recently, and nothing else that the folder holds."""
    generations = sorted(folder.glob("kernels-" + "[0-9a-f]" * _NAME_DIGITS), key=os.path.getmtime, reverse=True)
    for stale in generations[KEPT_GENERATIONS:]:
        shutil.rmtree(stale, ignore_errors=True)


class KernelCache(caching.NullCache):
    """What a Numba dispatcher calls before and after it compiles."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = sorted(options.items())

    def _path(self, signature: Any, codegen: Any) -> Path:
        source = _file_digest(Path(self._function.__code__.co_filename))
        return _generation(codegen) / _digest(source, self._function.__qualname__, self._options, str(signature))

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            stored = path.read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                with suppress(OSError):
                    os.utime(path.parent)
                rtsys.initialize(context)  # not the whole of `context.refresh()`, which only compiling needs
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            path = self._path(signature, result.codegen)
            payload = serialize.dumps(result._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _prune(path.parent.parent)
