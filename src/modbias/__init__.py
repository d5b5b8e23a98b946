"""Does a vision-language model look, or does it only read?"""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that --help stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
