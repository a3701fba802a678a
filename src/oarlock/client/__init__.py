"""The Python API, and all that the commands do besides reading arguments and printing.

Its public names are exported by `oarlock`. This module imports nothing, so that a local run does
not pay for the HTTP client.
"""
