"""An example of each kind of plugin. docs/plugin-tutorial.md goes through it."""
