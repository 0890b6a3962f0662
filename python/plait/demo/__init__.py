"""Trains a small CNN on Fashion-MNIST. Run it as `python -m plait.demo`."""
