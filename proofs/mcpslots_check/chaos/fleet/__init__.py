"""Several real daemons on simulated machines, under one cap that a simulated etcd keeps."""
