"""This package has the theorems about the budget, and the other checks of it that `verify` runs."""
