"""The audit judges a whole daemon from outside, by the properties in `mcpslots_spec.daemon`."""
