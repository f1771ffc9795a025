"""The results store, statistics and reports. Names load on first use, because pandas is slow to import."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"reporting": ["load"]})
