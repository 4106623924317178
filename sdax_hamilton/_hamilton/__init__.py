"""Turns functions into a graph. The only package that imports Hamilton.

`discovery`, `signatures` and `sites` read plain functions and their declarations, and need no
Hamilton. `expansion` is imported when a function has one of its decorators: it shows them a
stand-in, and follows the user's call through the nodes that they make of it.
"""
