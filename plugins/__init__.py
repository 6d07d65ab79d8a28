"""The built-in plugins. They use only the public API, and register as any other would."""
