from .base import Model as Model
from .data import Dataset as Dataset
from .data import Split as Split
from .inversion.fit import invert as invert
from .loading import load_data as load_data
from .registry import create as create
from .registry import load as load
from .run import Run as Run
