"""Penalised splines, for the bias GAM, the pH estimate and P-spline signal regression."""

from seatrue.splines.additive import Additive, Grams
from seatrue.splines.pspline import bspline_basis, difference_matrix
from seatrue.splines.term import FORMS, Term

__all__ = ["FORMS", "Additive", "Grams", "Term", "bspline_basis", "difference_matrix"]
