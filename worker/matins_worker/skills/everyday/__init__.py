"""Built-in skills that matins.yaml switches on. Unlike `builtins`, they run in skill hosts.

Each module that is named after a section has `skills(**options)`, whose options are plain data.
"""
