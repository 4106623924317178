"""One module for each library whose private names or undocumented behaviour we rely on."""
