"""Gridded fields, and their values at points or in monthly cells."""

from seatrue.grids.grid import Grid
from seatrue.grids.netcdf import Source, grids_in, open_grid, split_source
from seatrue.grids.points import colocate

__all__ = ["Grid", "Source", "colocate", "grids_in", "open_grid", "split_source"]
