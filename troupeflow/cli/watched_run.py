"""One run of `--watch`: the command line, after a first argument that says where to list the files that it uses."""

import runpy
import sys
from pathlib import Path

from troupeflow.cli.failures import Exit

if __name__ == "__main__":
    try:
        from troupeflow.cli.used_files import report_at_exit  # It is slow to import, so Ctrl-C often comes here.
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    report_at_exit(Path(sys.argv.pop(1)))
    # As `python -m troupeflow`, since the commands that it suggests are spelt after `sys.argv[0]`.
    runpy.run_module("troupeflow", run_name="__main__", alter_sys=True)
