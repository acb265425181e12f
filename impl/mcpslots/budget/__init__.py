"""The budget gives slots to server names, warns near its cap, and reports refusals in batches."""
