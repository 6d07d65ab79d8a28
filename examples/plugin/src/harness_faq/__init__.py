"""An example of each kind of plugin. docs/guides/plugin-tutorial.md goes through it."""
