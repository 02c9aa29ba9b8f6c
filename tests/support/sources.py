"""Loads source text as a user's module, as often as a test likes."""

import itertools
import sys
import textwrap
import types

_numbers = itertools.count()


def load(source):
    module = types.ModuleType(f"flow_{next(_numbers)}")
    sys.modules[module.__name__] = module
    exec(compile(textwrap.dedent(source), f"/project/{module.__name__}.py", "exec"), vars(module))
    return module
