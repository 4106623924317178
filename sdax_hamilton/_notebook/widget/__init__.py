"""The live displays in a cell's output.

`cell_displays` decides which runs are shown, `painter` when they are drawn, and `inspector` how.
"""
