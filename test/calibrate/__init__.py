"""Runs the peers, and mutants of their PTX and of Heddle's, on the emulator."""
