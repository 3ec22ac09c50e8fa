"""`python -m fastml info | warmup`."""

import argparse
import platform
import sys
from importlib.metadata import version

import fastml


def info() -> None:
    """Print versions, CPU, vector width, threads and the cache folder."""
    from fastml._kernels.primitives.vector_ir import VECTOR_BYTES
    from fastml._runtime.cache import cache_folder
    from fastml._runtime.compile import CPU_NAME
    from fastml._runtime.launch import threading_layer
    from fastml._runtime.threads import allowed_threads

    facts = {
        "fastml": fastml.__version__,
        "python": platform.python_version(),
        **{package: version(package) for package in ("numba", "llvmlite", "numpy", "scipy", "scikit-learn")},
        "cpu": f"{CPU_NAME} ({platform.machine()})",
        "vector width": f"{8 * VECTOR_BYTES} bits",
        "threads": f"{allowed_threads()} ({threading_layer()})",
        "cache folder": cache_folder(),
    }
    for name, value in facts.items():
        print(f"{name + ':':14}{value}")


def warmup() -> None:
    """Compile the kernels into the cache folder, which FASTML_CACHE_DIR may name."""
    import tempfile

    from fastml._runtime.cache import cache_folder
    from fastml._warmup import warm_up

    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        sys.exit(f"Cannot write to {folder}: {error.strerror}. Set FASTML_CACHE_DIR to a folder that is writable.")
    warm_up()
    print(f"The kernels are in {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastml")
    commands = parser.add_subparsers(required=True, metavar="command")
    for command in (info, warmup):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(run=command)
    parser.parse_args().run()


if __name__ == "__main__":
    main()
