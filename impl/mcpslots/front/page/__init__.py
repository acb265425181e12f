"""The live page: its files, the routes that it asks, and who may ask them."""
