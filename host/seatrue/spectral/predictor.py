"""What every spectral method comes to: weights on a spectrum, and perhaps kernel expansions.

Derivatives and smoothing are folded into the weights, so a predictor knows two forms of a
spectrum only: as it is, and after SNV.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from seatrue.program import Spec, affine, floats
from seatrue.spectral.preprocessing import View, in_blocks, standard_normal_variate
from seatrue.storage import stored

SNV_NAME = ".snv"


def matern(distances: np.ndarray) -> np.ndarray:
    """(1 + r + r²/3) · exp(−r), which overwrites `distances` to spare memory."""
    polynomial = distances / 3
    polynomial += 1
    polynomial *= distances
    polynomial += 1
    polynomial *= np.exp(np.negative(distances, out=distances), out=distances)
    return polynomial


@stored("spectral.expansion")
@dataclass
class Expansion:
    """Σ weights · matern(‖x · projection − center‖), over the rows of `centers`.

    The two matrices are in single precision here as in a bundle, which halves its size.
    """

    projection: np.ndarray
    centers: np.ndarray
    weights: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return matern(cdist(x @ self.projection, self.centers)) @ self.weights

    def slope(self, x: np.ndarray) -> np.ndarray:
        offsets = x @ self.projection - self.centers
        r = np.linalg.norm(offsets, axis=1)
        return self.projection @ ((-(1 + r) * np.exp(-r) / 3 * self.weights) @ offsets)


@stored("spectral.part")
@dataclass
class Part:
    """The terms that take one form of the spectrum, less `center`."""

    snv: bool
    center: np.ndarray
    coefficients: np.ndarray
    expansions: list[Expansion] = field(default_factory=list)

    def predict(self, spectra: np.ndarray) -> np.ndarray:
        x = (standard_normal_variate(spectra) if self.snv else spectra) - self.center
        return x @ self.coefficients + sum(term.predict(x) for term in self.expansions)

    def slope(self, spectrum: np.ndarray) -> np.ndarray:
        form = standard_normal_variate(spectrum[None])[0] if self.snv else spectrum
        slope = self.coefficients + sum(term.slope(form - self.center) for term in self.expansions)
        if not self.snv:
            return slope
        return (slope - slope.mean() - form * np.mean(form * slope)) / (spectrum.std() or np.inf)


@stored("spectral.predictor")
@dataclass
class Predictor:
    offset: float
    parts: list[Part]

    @classmethod
    def linear(cls, view: View, coefficients: np.ndarray, offset: float) -> "Predictor":
        return cls(offset, [Part(view.snv, view.center, view.folded(coefficients))])

    @property
    def has_kernels(self) -> bool:
        return any(part.expansions for part in self.parts)

    def predict(self, spectra: np.ndarray) -> np.ndarray:
        sums = [sum(part.predict(block) for part in self.parts) for block in in_blocks(spectra)]
        return self.offset + np.concatenate(sums)

    def slope(self, spectrum: np.ndarray) -> np.ndarray:
        """The estimate's change per unit of each channel: β itself, for a linear model."""
        return np.sum([part.slope(spectrum) for part in self.parts], axis=0)

    def steps(self, plain: str, output: str) -> list[Spec]:
        """From the spectrum named `plain`, and its SNV under SNV_NAME, to `output`."""
        steps: list[Spec] = []
        terms: list[str] = []
        for part in self.parts:
            source = SNV_NAME if part.snv else plain
            if part.snv:
                steps.append({"op": "spectrum", "input": plain, "output": source, "snv": True})
            center = {"center": floats(part.center)}
            terms.append(f".term{len(terms)}")
            steps.append(affine([source], terms[-1], part.coefficients) | center)
            for term in part.expansions:
                terms.append(f".term{len(terms)}")
                steps += [
                    {
                        "op": "affine",
                        "inputs": [source],
                        "output": ".scores",
                        "weights": floats(term.projection.T, single=True),
                        "offsets": floats(np.zeros(term.projection.shape[1]), single=True),
                        **center,
                    },
                    {
                        "op": "kernel",
                        "input": ".scores",
                        "output": terms[-1],
                        "centers": floats(term.centers, single=True),
                        "weights": floats(term.weights),
                    },
                ]
        return [*steps, affine(terms, output, np.ones(len(terms)), self.offset)]


@dataclass
class Fit:
    """A tuned predictor. `errors` are each row's measured value less its cross-validated one.

    `curves` maps "penalty" and "components" to the values tried and their RMSECV.
    """

    predictor: Predictor
    errors: np.ndarray
    settings: dict[str, Any]
    curves: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
