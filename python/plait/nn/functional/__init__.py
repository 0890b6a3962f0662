"""The layers as functions, which take their weights as arguments."""

# Each file of this folder has one star import here.
