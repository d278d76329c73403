"""The Raspberry Pi program: instruments in, corrected records out over MQTT."""
