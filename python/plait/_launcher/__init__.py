"""The parts of `plait.run`."""
