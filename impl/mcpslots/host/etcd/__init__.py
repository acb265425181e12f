"""Carries a fleet's requests to etcd. Nothing here is imported by a daemon that is in no fleet."""
