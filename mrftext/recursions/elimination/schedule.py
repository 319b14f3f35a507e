"""Plan the exact recursion: the elimination order, and the table axis of each site.

The forward table has one binary digit of its index, a *slot*, for each site of the frontier (book: *The
exact recursions*). Usually the slot of an eliminated site is reused by the *incoming site*, a neighbour that
enters the frontier at that step, and the table is updated in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import check_memory
from mrftext.errors import InfeasibleError
from mrftext.theory.factor_graph import iterate_free_factors
from mrftext.theory.lattice import Lattice
from mrftext.theory.ordering import compute_bandwidth_order
from mrftext.theory.polynomial import Polynomial
from mrftext.theory.potentials import list_potential_monomials

#: The kinds of operation: append a slot, remove the last one, exchange two, sum a site out.
ADD_SLOT, REMOVE_SLOT, SWAP_SLOTS, SUM_OUT_SITE = range(4)
#: The lowest slots index the eight lanes of one vector instruction, so no sum runs over them.
VECTOR_SLOT_COUNT = 3
MAX_SITE_COUNT = 2**22
#: A model with a wider frontier is rejected before its schedule is built.
MAX_FRONTIER_WIDTH = 40
#: The content of an unused slot. It compares greater than every step.
_NO_SITE = MAX_SITE_COUNT


@dataclass(frozen=True, eq=False)
class Schedule:
    """The monomials of some statistics, each assigned to the step that sums out its first site.

    Attributes
    ----------
    site_indices : ndarray of int
        The flat index of each step's site.
    neighbour_starts, later_neighbours : ndarray of int
        For each step, in CSR form, the later steps whose sites share a monomial with it.
    monomial_starts, neighbour_masks, statistic_indices, coefficients : ndarray
        For each step, in CSR form, its monomials: a bit mask of the later neighbours that they contain,
        the statistic that they belong to, and their coefficients.
    constants : ndarray of float
        Each statistic's constant term.
    widths : ndarray of int
        The number of slots that each step needs.
    """

    site_indices: Array
    neighbour_starts: Array
    later_neighbours: Array
    monomial_starts: Array
    neighbour_masks: Array
    statistic_indices: Array
    coefficients: Array
    constants: Array
    widths: Array

    @property
    def width(self) -> int:
        """The maximum number of slots in the table."""
        return max(VECTOR_SLOT_COUNT + 1, int(self.widths.max(initial=0)))

    @property
    def entry_count(self) -> float:
        """The number of table entries, summed over the steps."""
        return float(np.exp2(self.widths.clip(VECTOR_SLOT_COUNT + 1, 900)).sum())

    @cached_property
    def operations(self) -> tuple[Array, Array]:
        """The table of operations, and the slot of each of `later_neighbours`.

        A row is ``(kind, slot count before, slot, operand)``. The operand is the other slot of a swap, or
        the step of a sum.
        """
        site_by_slot = [_NO_SITE] * (VECTOR_SLOT_COUNT + 1)
        slot_by_site = {}
        operations = []
        neighbour_slots = []
        neighbour_starts = self.neighbour_starts.tolist()
        later_neighbours = self.later_neighbours.tolist()

        def assign_slot(site: int, slot: int) -> None:
            site_by_slot[slot] = site
            slot_by_site[site] = slot

        def allocate_slot(site: int) -> None:
            if _NO_SITE not in site_by_slot:
                operations.append((ADD_SLOT, len(site_by_slot), 0, 0))
                site_by_slot.append(_NO_SITE)
            assign_slot(site, site_by_slot.index(_NO_SITE))

        def swap_slots(low_slot: int, high_slot: int) -> None:
            operations.append((SWAP_SLOTS, len(site_by_slot), low_slot, high_slot))
            low_site = site_by_slot[low_slot]
            assign_slot(site_by_slot[high_slot], low_slot)
            assign_slot(low_site, high_slot)

        for step in range(len(self.site_indices)):
            neighbours = later_neighbours[neighbour_starts[step] : neighbour_starts[step + 1]]
            *new_sites, incoming_site = [site for site in neighbours if site not in slot_by_site] or [
                _NO_SITE
            ]
            for site in new_sites if step in slot_by_site else [step, *new_sites]:
                allocate_slot(site)
            if slot_by_site[step] < VECTOR_SLOT_COUNT:  # exchange it with the site that is eliminated last
                last_site = max(site_by_slot[VECTOR_SLOT_COUNT:])
                swap_slots(slot_by_site[step], site_by_slot.index(last_site, VECTOR_SLOT_COUNT))
            operations.append((SUM_OUT_SITE, len(site_by_slot), slot_by_site[step], step))
            assign_slot(incoming_site, slot_by_site[step])
            neighbour_slots += [slot_by_site[site] for site in neighbours]
            while len(site_by_slot) > VECTOR_SLOT_COUNT + 1 and _NO_SITE in site_by_slot:
                if site_by_slot[-1] != _NO_SITE:
                    swap_slots(site_by_slot.index(_NO_SITE), len(site_by_slot) - 1)
                operations.append((REMOVE_SLOT, len(site_by_slot), 0, 0))
                site_by_slot.pop()
        return np.array(operations, np.intp).reshape(-1, 4), np.array(neighbour_slots, np.intp)


def create_schedule(statistics: Sequence[Polynomial]) -> Schedule:
    """Select an elimination order, and sort the monomials by it. The `statistics` have the same sites."""
    _check_elimination_width(statistics)
    site_indices = np.flatnonzero(statistics[0].free)
    constants, groups = expand_monomials(statistics)
    cliques = [sites for _, sites, _ in groups if sites.shape[1] > 1]
    ranks, widths = select_elimination_order(statistics[0], cliques)
    if widths.max(initial=0) > MAX_FRONTIER_WIDTH:
        raise InfeasibleError(format_table_size_error(widths.max()))

    site_count = len(site_indices)
    no_indices = np.empty(0, np.intp)
    group_steps = [np.sort(ranks[sites], axis=1) for _, sites, _ in groups]
    # A key encodes the pair (step, later neighbour) as one integer.
    group_keys = [steps[:, :1] * site_count + steps[:, 1:] for steps in group_steps]
    sorted_keys = np.sort(np.concatenate([no_indices, *(keys.ravel() for keys in group_keys)]))
    unique_keys = sorted_keys[np.diff(sorted_keys, prepend=-1) != 0]  # np.unique hashes, ten times slower
    neighbour_starts = np.searchsorted(unique_keys, np.arange(site_count + 1) * site_count)
    group_bits = (
        np.searchsorted(unique_keys, keys) - neighbour_starts[steps[:, :1]]
        for keys, steps in zip(group_keys, group_steps)
    )
    neighbour_masks = np.concatenate([no_indices, *((1 << bits).sum(axis=1) for bits in group_bits)])
    monomial_steps = np.concatenate([no_indices, *(steps[:, 0] for steps in group_steps)])
    statistic_indices = np.concatenate([no_indices, *(np.full(len(sites), k) for k, sites, _ in groups)])
    coefficients = np.concatenate([np.empty(0), *(values for _, _, values in groups)])
    order = np.argsort(monomial_steps, kind="stable")
    return Schedule(
        site_indices=site_indices[np.argsort(ranks)],
        neighbour_starts=neighbour_starts,
        later_neighbours=unique_keys % max(site_count, 1),
        monomial_starts=np.searchsorted(monomial_steps[order], np.arange(site_count + 1)),
        neighbour_masks=neighbour_masks[order],
        statistic_indices=statistic_indices[order],
        coefficients=coefficients[order],
        constants=constants,
        widths=widths,
    )


def expand_monomials(statistics: Sequence[Polynomial]) -> tuple[Array, list[tuple[int, Array, Array]]]:
    """Return each statistic's constant, and groups of monomials as (statistic index, sites, coefficients)."""
    constants = np.array([statistic.constant for statistic in statistics])
    groups = []
    total_bytes = 0.0
    for statistic_index, statistic in enumerate(statistics):
        for members, weights, potential in iterate_free_factors(statistic):
            expansion = list_potential_monomials(potential)
            total_bytes += 64 * len(expansion) * members.size
            check_memory(
                total_bytes, "expanding the cliques into monomials", "use smaller cliques or fewer sites"
            )
            for positions, value in expansion:
                if positions:
                    groups.append((statistic_index, members[:, positions], value * weights))
                else:
                    constants[statistic_index] += value * weights.sum()
    return constants, groups


def select_elimination_order(polynomial: Polynomial, cliques: list[Array]) -> tuple[Array, Array]:
    """Return each free site's step, and each step's width, in the order of least total table size."""
    orders = ["rows", "columns"] if isinstance(polynomial.sites, Lattice) else ["rows"]
    if cliques and (len(orders) == 1 or not polynomial.free.all()):
        orders.append("bandwidth")
    candidate_ranks = (compute_elimination_ranks(polynomial, cliques, order) for order in orders)
    candidates = ((ranks, _compute_frontier_widths(ranks, cliques)) for ranks in candidate_ranks)
    return min(candidates, key=lambda candidate: np.exp2(candidate[1].clip(0, 900)).sum())


def compute_elimination_ranks(polynomial: Polynomial, cliques: list[Array], order: str) -> Array:
    """Return each free site's step: by "rows", by "columns", or in an order of low "bandwidth"."""
    site_indices = np.flatnonzero(polynomial.free)
    if order == "columns":
        return np.argsort(np.argsort(site_indices % polynomial.sites.shape[1], kind="stable"))
    if order == "bandwidth" and cliques:
        pairs = [members[:, pair] for members in cliques for pair in combinations(range(members.shape[1]), 2)]
        return np.argsort(compute_bandwidth_order(len(site_indices), np.concatenate(pairs)))
    return np.arange(len(site_indices))


def format_table_size_error(width: float) -> str:
    """Return the start of an error message that gives the table size for a frontier of `width` sites."""
    size = f"{2.0 ** (width - 27):.3g} GB" if width < 100 else f"10^{(width - 27) * math.log10(2):.0f} GB"
    return f"the exact recursion would need a table of 2^{width:.0f} numbers ({size})"


def _compute_frontier_widths(ranks: Array, cliques: list[Array]) -> Array:
    """Return each step's slot count: the sites that have entered the frontier, minus those summed out."""
    site_count = len(ranks)
    entry_steps = ranks.copy()
    for members in cliques:
        first_steps = ranks[members].min(axis=1)
        for column in members.T:
            np.minimum.at(entry_steps, column, first_steps)
    widths_after = np.bincount(entry_steps, minlength=site_count).cumsum() - np.arange(1, site_count + 1)
    # A site that enters only at its own step needs a slot for that step.
    extra_slot_counts = np.bincount(ranks[entry_steps == ranks], minlength=site_count)
    return np.maximum(widths_after, np.append(0, widths_after)[:-1] + extra_slot_counts)


def _check_elimination_width(statistics: Sequence[Polynomial]) -> None:
    """Reject a model by its site count, or a lattice by its two central cuts, before listing any clique."""
    sites = statistics[0].sites
    free = statistics[0].free
    site_count = sites.size if statistics[0].fixed is None else np.count_nonzero(free)
    if isinstance(sites, Lattice) and site_count > 2500:
        cut_widths = np.zeros(2)
        for term in (term for statistic in statistics for term in statistic.terms if term.order > 1):
            for axis, side in enumerate(sites.shape):
                max_offset = max(term.cliques, key=lambda offset: abs(offset[axis]))
                if max_offset[axis] and side > abs(max_offset[axis]):
                    anchor = side // 2 - (max_offset[axis] > 0)
                    is_free = free.swapaxes(0, axis)[[anchor, (anchor + max_offset[axis]) % side]]
                    coefficients = np.broadcast_to(term.coefficient, sites.shape).swapaxes(0, axis)[anchor]
                    is_linked = is_free[0] & np.roll(is_free[1], -max_offset[1 - axis]) & (coefficients != 0)
                    cut_widths[axis] = max(cut_widths[axis], np.count_nonzero(is_linked))
        if cut_widths.min() > MAX_FRONTIER_WIDTH and (site_count > 50_000 or site_count == free.size):
            raise InfeasibleError(format_table_size_error(cut_widths.min()))
    if site_count > MAX_SITE_COUNT:
        raise InfeasibleError(
            f"the exact recursion takes at most {MAX_SITE_COUNT:,} free sites, not {site_count:,}"
        )
