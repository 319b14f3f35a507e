"""The controller of BLAS threads. Creating it is slow, so import this module lazily."""

import scipy.linalg  # noqa: F401  (the controller detects only the libraries that are already loaded)
from threadpoolctl import ThreadpoolController

BLAS_CONTROLLER = ThreadpoolController()
