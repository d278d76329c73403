"""How records reach the store and orders reach a node. See docs/reference/wire.md.

Nothing here does I/O or reads a clock.
"""
