"""Formulas for the lab values of leaves."""

import numpy as np
from numpy.typing import ArrayLike


def porra_chlorophyll(a646_6: ArrayLike, a663_6: ArrayLike, a750: ArrayLike = 0.0) -> np.ndarray:
    """Chlorophyll a + b in µg/mL of an 80% acetone extract (Porra, Thompson and Kriedemann 1989).

    The arguments are absorbances over 1 cm at 646.6, 663.6 and 750 nm. The last corrects for
    turbidity. Multiply by the extract's volume over the leaf's area to get µg/cm².
    """
    return 17.76 * np.subtract(a646_6, a750) + 7.34 * np.subtract(a663_6, a750)


def leaf_water_content(fresh_weight: ArrayLike, dry_weight: ArrayLike) -> np.ndarray:
    """Water as a percentage of the fresh weight: 100 (FW − DW) / FW."""
    return 100 * np.subtract(fresh_weight, dry_weight) / fresh_weight
