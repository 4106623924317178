"""Hooks into the shell and the kernel: interrupts, exit, cells and uncaught failures."""
