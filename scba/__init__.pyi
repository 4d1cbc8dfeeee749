from .errors import InputError as InputError
from .errors import require_memory as require_memory
from .jit import kernel as kernel
from .settings import PRESETS as PRESETS
from .settings import Settings as Settings
from .settings import preset as preset
