"""Whether a pairwise model is attractive, possibly after swapping states 0 and 1 at some sites."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array


def find_gauge_transformation(coupling: csr_array) -> Array | None:
    """Return 1 at the sites to flip so that every coupling is positive, or None if no such flips exist.

    The signed double cover has two nodes for each site: unflipped and flipped. A positive coupling joins
    nodes of the same kind, and a negative one joins opposite kinds. The model is *frustrated*, and has no
    gauge transformation, if both nodes of a site are in one connected component.
    """
    site_count = coupling.shape[0]
    if (coupling.data > 0).all():
        return np.zeros(site_count, np.int8)
    is_positive = coupling > 0
    is_negative = coupling < 0
    double_cover = sparse.block_array([[is_positive, is_negative], [is_negative, is_positive]])
    _, components = sparse.csgraph.connected_components(double_cover)
    unflipped = components[:site_count]
    flipped = components[site_count:]
    return None if (unflipped == flipped).any() else (unflipped > flipped).view(np.int8)
