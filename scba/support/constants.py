"""Constants that the solver and the surrogates share."""

import math

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
