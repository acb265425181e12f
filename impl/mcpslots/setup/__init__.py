"""`mcpslots setup`: putting `mcpslots run` before the commands in the clients' own files.

Wrapping only adds text, and moves the command's own text into the arguments. So it can be undone
from the file alone, whatever else has changed there, and no copy of any secret is kept.
"""
