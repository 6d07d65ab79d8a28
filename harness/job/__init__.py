"""The job file: its schema, its shorter and older forms, and errors that point into it."""
