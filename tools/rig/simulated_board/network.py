"""Stands in for a board's WiFi. The network is in reach while there is a file "wifi"."""

import os

STA_IF = 0


class WLAN:
    def __init__(self, interface):
        self._joining = False

    def active(self, on):
        self._joining = False
        print("radio", "on" if on else "off")

    def connect(self, ssid, password):
        self._joining = True
        print("joining", ssid, password)

    def isconnected(self):
        return self._joining and "wifi" in os.listdir()

    def ifconfig(self):
        return "127.0.0.1", "255.0.0.0", "127.0.0.1", "127.0.0.1"
