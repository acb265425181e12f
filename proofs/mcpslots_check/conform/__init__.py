"""Compares any implementation of the budget with the model."""
