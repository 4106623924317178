"""What a workspace is made of. It keeps values and resources across short runs, one for each call.

sources   Finds a Driver's modules and functions as they now stand.
outline   Tells whether their graph has to be built again.
reading   Takes fingerprints, leaving out the changes that runs made themselves.
entries   What is kept of each node, and of each item of a fan-out.
classes   Moves kept objects over to classes that were defined again.
review    Says which entries are stale and why, and what has to be redone.
reuse     The layer that answers with a kept value, or else makes the call and keeps its result.
writes    Notes which nodes have uncommitted writes on each connection.
keeper    The run that holds the resources between calls.
bench     All of those together: one call from start to end.
status    The state of each node, for drawings.
"""
