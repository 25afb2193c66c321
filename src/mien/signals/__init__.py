"""Clean, summarise and transform any signal of any species.

A signal is an `xarray.DataArray` with a `time` dimension in seconds; `select` takes one from
tracks. Nothing is computed across a gap or a change of segment, except by `fill_gaps`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
