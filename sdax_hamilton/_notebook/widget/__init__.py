"""The live displays in a cell's output.

`explorer` is the widget, whose page is the ES modules in `page/`. `inspector` adds a run's buttons
and tabs to it, and `drawings` shows what `visualize` returns in it. `cell_displays` decides which
runs are shown, and `painter` when they are drawn.
"""
