"""Compiled loops: arrays and scalars in, no policy. Each is serial and releases the GIL."""
