"""Maps with plain matplotlib: polar round a pole, else flat. Land is where the data has no sea."""

from typing import Any, NamedTuple

import numpy as np

from seatrue.pco2.features import arc


class Chart(NamedTuple):
    """`pole` is −1 or 1 for a polar map out to latitude `rim`, and 0 for a flat one from `west`."""

    pole: int
    rim: float
    west: float

    @classmethod
    def around(cls, lat: np.ndarray, lon: np.ndarray) -> "Chart":
        start, length = arc(lon / 360) or (0.5, 1.0)
        if length > 0.75 and (lat.max() < -20 or lat.min() > 20):
            return cls(int(np.sign(lat[0])), np.abs(lat).min() - 1, 0)
        return cls(0, 0, 360 * (start - (1 - length) / 2))

    def axes(self, figure: Any, *place: int) -> Any:
        if not self.pole:
            axes = figure.add_subplot(*place, aspect="equal")
            axes.xaxis.set_major_formatter(lambda x, _: f"{(x + 180) % 360 - 180:g}°")
            axes.yaxis.set_major_formatter("{x:g}°")
            axes.locator_params(steps=[1, 2, 3, 6, 10])
            return axes
        axes = figure.add_subplot(*place, projection="polar")
        # Seen from above the pole, east runs clockwise in the south and anticlockwise in the north.
        axes.set_theta_direction(self.pole)
        axes.set_theta_zero_location("N" if self.pole < 0 else "S")
        axes.set_thetagrids([0, 90, 180, 270], ["0°", "90°E", "180°", "90°W"], size=7)
        rings = np.array([lat for lat in (40, 60, 80) if lat > self.rim])
        labels = [f"{lat}°{'S' if self.pole < 0 else 'N'}" for lat in rings]
        axes.set_rgrids(_radius(rings), labels, angle=45, size=7)
        axes.set_rlim(0, _radius(self.rim))
        axes.grid(color="black", alpha=0.2, lw=0.5)
        return axes

    def place(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.pole:
            return np.radians(lon), _radius(self.pole * lat)
        return self.west + (lon - self.west) % 360, lat

    def field(
        self, axes: Any, lat: np.ndarray, lon: np.ndarray, values: np.ndarray, **style: Any
    ) -> Any:
        """Draw `values`, shaped (lat, lon), on ascending cell centres."""
        x, y = self.place(lat, lon)
        order = np.argsort(x)
        axes.set_facecolor("#bbbbbb")
        return axes.pcolormesh(x[order], y, values[:, order], shading="nearest", **style)


def _radius(lat: Any) -> Any:
    """Lambert's azimuthal projection, in which equal areas look equal."""
    return 2 * np.sin(np.radians(90 - lat) / 2)
