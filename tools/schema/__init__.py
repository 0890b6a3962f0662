"""Generates code from the rows of ops; see include/plait/schema.h."""
