"""Turns functions into a graph. The only package that imports Hamilton.

Start at `build`. Plain functions need no Hamilton; decorated ones go through `expansion`.

Hamilton's decorators may rename a function's node, copy it, wrap its callable and add other nodes.
A retry, an executor or a shutdown must still apply to the user's own call, wherever that ends up.
We keep no list of decorators, since users write their own. Three parts follow the call instead:

- `stand_ins`: decorators get an imitation of the function, so that the runtime can later reach
  the call underneath their wrappers.
- `probe`: after each decorator, finds which of the new nodes do the work of the old ones.
- `replay`: lets the decorators' sync wrappers work around an async function.
"""
