"""Uses stored results in place of calls. Only a plan with a cached node imports this.

layer       Looks a call up; or else makes it, and stores the result.
shelf       Finds, reads and stores the results of one node.
keys        The key of one call: its node's code, and its arguments.
conditions  What else must still hold for a stored result to be used.
misses      Says why a key was not found.
unread      A hit that has not been read, because nothing may need it.
claims      Has equal calls at the same time made once.
"""
