"""The host of this machine: the asyncio loop, processes, HTTP and files."""
