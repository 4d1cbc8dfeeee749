"""One hole in the t-t'-t''-J model, in the self-consistent Born approximation.

The public names are listed in ``__init__.pyi``, and load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
