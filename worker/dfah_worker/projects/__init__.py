"""Finds the modules and files of a user's project. `import dfah` loads this, so keep it light."""
