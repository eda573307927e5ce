"""Every command's flags. These modules import nothing heavy, so that --help is quick.

A function's docstring is its command's help. The CLI reference is generated from them.
"""
