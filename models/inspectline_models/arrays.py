"""Names for the array types that cross module borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]  # a camera's own values, in its own type
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
