"""Running code in a fresh interpreter, for what is decided once per process."""

import os
import subprocess
import sys
import textwrap


def start_python(code, *arguments, **environment):
    """A value of None unsets a variable."""
    variables = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    command = [sys.executable, *(["-c", textwrap.dedent(code)] if code else []), *map(str, arguments)]
    return subprocess.Popen(command, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(process):
    """Its output, once it has succeeded."""
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, output + errors
    return output.strip()


def run_python(code, *arguments, **environment):
    return finish(start_python(code, *arguments, **environment))
