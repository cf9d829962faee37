"""The kinds of terminal, one a file. A new kind is a subclass of ``Alphabet`` listed here."""

from .base import Alphabet, normalize
from .categorical import Categorical
from .contrast import Contrast
from .edges import Edges
from .gaussian import Gaussian
from .grain import Grain
from .grey import Grey
from .learned import Learned
from .reflectance import Reflectance
from .surface import Surface
from .survey import Survey
from .tones import Tones

__all__ = ["KINDS", "Alphabet", "Survey", "normalize"]

# By the name that ``emission`` takes. A density takes the first that suits its images.
_OF_PIXELS = Categorical, Grey, Gaussian
_OF_NEIGHBOURHOODS = Edges, Contrast, Grain, Learned, Reflectance, Surface, Tones
KINDS: dict[str, type[Alphabet]] = {kind.name: kind for kind in _OF_PIXELS + _OF_NEIGHBOURHOODS}
