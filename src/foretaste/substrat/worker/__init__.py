"""The worker process that runs a wrapped tool.

It runs in the tool's environment, on Python 3.9 or later and without foretaste, so it imports only
its own modules, by relative imports.
"""
