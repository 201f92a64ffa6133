"""The branch interface, and a module for each kind of branch."""
