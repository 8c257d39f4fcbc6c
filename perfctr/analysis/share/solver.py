"""Weighted ridge regression, by which both counters and power are shared out.

One design matrix serves many fits, with other samples, weights and priors. Half of the time of a
factorisation goes to an order of the columns that keeps it sparse, so that order is found once.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array

FEW_COLUMNS = 50  # whose order does not matter
DECIDED = 4  # the data have at least halved the prior's spread of a coefficient with such a pivot


def scaled(
    matrix: sparse.csr_array, rows: Array | float = 1, columns: Array | None = None
) -> sparse.csr_array:
    """Faster than a product with diagonal matrices."""
    product = matrix.copy()
    product.data *= np.repeat(rows, np.diff(matrix.indptr)) if np.ndim(rows) else rows
    if columns is not None:
        product.data *= columns[matrix.indices]
    product.eliminate_zeros()
    return product


def _factorise(symmetric: sparse.csr_array, order: str = "NATURAL") -> SuperLU:
    return splu(symmetric.T, order, 0, options={"SymmetricMode": True})


class Regression:
    """`design` has a row for each sample, and a column for each coefficient."""

    def __init__(self, design: sparse.csr_array) -> None:
        self.design, gram = design, sparse.csr_array(design.T @ design)
        self.identity = sparse.eye_array(design.shape[1], format="csr")
        self.places = np.arange(design.shape[1])  # of the columns, in the order of elimination
        if design.shape[1] > FEW_COLUMNS:
            self.places = _factorise(gram + self.identity, "MMD_AT_PLUS_A").perm_c
        self.order = np.argsort(self.places)
        self._gram, self._design = self.reordered(gram[self.order]), self.reordered(design)
        self._transposed = sparse.csr_array(self._design.T)

    def reordered(self, matrix: sparse.csr_array) -> sparse.csr_array:
        columns = self.places[matrix.indices].astype(matrix.indices.dtype)
        moved = sparse.csr_array((matrix.data.copy(), columns, matrix.indptr), matrix.shape)
        moved.sort_indices()
        return moved

    def weighted_gram(self, variances: Array | float) -> sparse.csr_array:
        if not np.ndim(variances):
            return scaled(self._gram, 1 / variances)
        return self._transposed @ scaled(self._design, 1 / variances)


class Posterior:
    """The coefficients, given what was `seen` with those `variances`. Before any sample, each lies
    within its `spread` of its `mean`. The equations are in units of that spread."""

    def __init__(
        self,
        regression: Regression,
        seen: Array,
        variances: Array | float,
        mean: Array,
        spread: Array,
    ) -> None:
        self._regression, self._variances, self._mean, self._spread = (
            regression,
            variances,
            mean,
            spread,
        )
        design, in_order = regression.design, spread[regression.order]
        gram = regression.weighted_gram(variances)
        self._precision = scaled(gram, in_order, in_order) + regression.identity
        self._factor = _factorise(self._precision)
        self._pull = spread * (design.T @ ((seen - design @ mean) / variances))
        self.coefficients = mean + spread * self._solve(self._factor, self._pull)

    def _solve(self, factor: SuperLU, pull: Array) -> Array:
        steps: Array = factor.solve(pull[self._regression.order])[self._regression.places]
        return steps

    def decided(self) -> int:
        """How many coefficients the data decide, more than the prior does."""
        return int(np.count_nonzero(self._factor.U.diagonal() > DECIDED))

    def covariance(self) -> Array:
        inverse = self._solve(self._factor, np.eye(len(self._spread)))
        return np.asarray(inverse * np.outer(self._spread, self._spread))

    def errors(self, noise: Array, prior: Array) -> Array:
        """Draws of the coefficients' errors, a column each. They come from standard normal ones,
        with a row for each sample and for each coefficient."""
        design, spread = self._regression.design, self._spread[:, None]
        pull = spread * (scaled(design, self._variances**-0.5).T @ noise) + prior
        return spread * self._solve(self._factor, pull)

    def kept_positive(self, rates: sparse.csr_array, stiffness: float, rounds: int) -> Array:
        """Coefficients for which the `rates`, which are linear in them, are hardly negative.

        A negative rate is pulled to 0, by that share of the data's pull on their best known
        coefficient. Call this last: it frees the factorisation, to make room for its own.
        """
        del self._factor
        coefficients, held = self.coefficients, np.zeros(rates.shape[0], bool)
        for _ in range(rounds):
            if ((negative := rates @ coefficients < 0) == held).all():
                break
            held = negative
            own = scaled(chosen := rates[np.flatnonzero(held)], columns=self._spread)
            lengths = np.maximum((own**2).sum(axis=1), TINY)
            springs = stiffness * self._precision.diagonal().max() / lengths
            pull = self._pull - own.T @ (springs * (chosen @ self._mean))
            own = self._regression.reordered(own)
            factor = _factorise(self._precision + own.T @ scaled(own, springs))
            coefficients = self._mean + self._spread * self._solve(factor, pull)
            del factor
        return np.asarray(coefficients)
