"""Each option's name, type, default, check and help, declared once.

The command line, the Python keywords and TOML files all derive from these classes. The package
imports no numerical library, so that `--help` is instant, and any layer may use it.
"""
