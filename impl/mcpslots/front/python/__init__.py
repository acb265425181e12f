"""The Python API: the pool, its sessions and their leases."""
