"""Searches the real schedulers of two or three daemons around the specification's model of etcd."""
