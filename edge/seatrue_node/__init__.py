"""The firmware of a MicroPython board. See docs/guides/micropython.md.

ports ► pipeline ► delivery ► spool ► mqtt, in one loop that nothing on the network can delay.
Only `hardware` touches the board. `seatrue board` builds the folder that this runs from.
"""
