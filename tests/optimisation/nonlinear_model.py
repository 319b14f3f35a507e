"""A non-linear model for the tests of the estimators."""

import numpy as np

import mrftext as mrf


class TanhIsing(mrf.Model):
    """An Ising model with alpha = a exp(b) and beta = tanh(b), which is not linear in a and b."""

    def build_terms(self, alpha, beta):
        pair_terms = [mrf.Term(pair, np.eye(2), beta) for pair, _ in self.sites.neighbour_pairs()]
        return [mrf.Term([(0, 0)], coefficient=alpha), *pair_terms]

    def terms(self):
        return self.build_terms(self.a * np.exp(self.b), np.tanh(self.b))

    def derivatives(self):
        return {
            "a": self.build_terms(np.exp(self.b), 0),
            "b": self.build_terms(self.a * np.exp(self.b), np.cosh(self.b) ** -2),
        }

    def second_derivatives(self):
        beta_second_derivative = -2 * np.tanh(self.b) / np.cosh(self.b) ** 2
        return {
            ("a", "b"): self.build_terms(np.exp(self.b), 0),
            ("b", "b"): self.build_terms(self.a * np.exp(self.b), beta_second_derivative),
        }
