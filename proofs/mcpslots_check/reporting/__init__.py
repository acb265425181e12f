"""Presents what a check found: on the console, as JSON, JUnit or HTML, and against a baseline."""
