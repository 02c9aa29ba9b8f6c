"""An import path that released programs use. New ones import from `troupeflow.extend`."""

from troupeflow.engine.children import run_child

__all__ = ["run_child"]
