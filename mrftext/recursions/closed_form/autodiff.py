"""Forward-mode automatic differentiation, for Kaufman's formula (book: *The exact recursions*)."""

from dataclasses import dataclass
from decimal import Decimal


@dataclass(slots=True)
class Jet:
    """A value with its derivatives in beta_h and beta_v, which arithmetic propagates exactly."""

    value: Decimal
    h: Decimal = Decimal(0)
    v: Decimal = Decimal(0)
    hh: Decimal = Decimal(0)
    hv: Decimal = Decimal(0)
    vv: Decimal = Decimal(0)

    def __add__(self, y: Jet) -> Jet:
        x = self
        return Jet(x.value + y.value, x.h + y.h, x.v + y.v, x.hh + y.hh, x.hv + y.hv, x.vv + y.vv)

    def __sub__(self, y: Jet) -> Jet:
        x = self
        return Jet(x.value - y.value, x.h - y.h, x.v - y.v, x.hh - y.hh, x.hv - y.hv, x.vv - y.vv)

    def __mul__(self, y: Jet) -> Jet:
        x = self
        return Jet(
            x.value * y.value,
            x.h * y.value + x.value * y.h,
            x.v * y.value + x.value * y.v,
            x.hh * y.value + 2 * x.h * y.h + x.value * y.hh,
            x.hv * y.value + x.h * y.v + x.v * y.h + x.value * y.hv,
            x.vv * y.value + 2 * x.v * y.v + x.value * y.vv,
        )

    def __pow__(self, m: int) -> Jet:
        x = self.value
        power = x ** (m - 2) if m > 2 else Decimal(1)  # decimal leaves 0 ** 0 undefined
        return self.apply_chain_rule(power * x * x, m * power * x, m * (m - 1) * power)

    def multiply_by_scalar(self, c: Decimal) -> Jet:
        """Return the product with the constant `c`."""
        return Jet(c * self.value, c * self.h, c * self.v, c * self.hh, c * self.hv, c * self.vv)

    def compute_sqrt(self) -> Jet:
        """Return the square root."""
        root = self.value.sqrt()
        return self.apply_chain_rule(root, 1 / (2 * root), -1 / (4 * root * self.value))

    def apply_chain_rule(self, value: Decimal, first_derivative: Decimal, second_derivative: Decimal) -> Jet:
        """Return f(self), given the value and the first two derivatives of f at ``self.value``."""
        return Jet(
            value,
            first_derivative * self.h,
            first_derivative * self.v,
            first_derivative * self.hh + second_derivative * self.h * self.h,
            first_derivative * self.hv + second_derivative * self.h * self.v,
            first_derivative * self.vv + second_derivative * self.v * self.v,
        )
