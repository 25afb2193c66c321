"""Statistics: tables in, tables out. The unit is the subject, never the frame."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
