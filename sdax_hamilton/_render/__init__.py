"""Graphs, histories and failures, turned into DOT, HTML and text."""
