"""Train models with exactly the number of connections you ask for."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use: `jaxsparse --help` needs no JAX, and `js.fit` no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
