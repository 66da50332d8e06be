"""Runs the peers, and mutants of their code and of Heddle's, on the emulator."""
