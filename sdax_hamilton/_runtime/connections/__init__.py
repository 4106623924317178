"""Lets calls take `turns` on a connection, and keeps half-done `writes` from being committed."""
