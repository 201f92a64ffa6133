"""Errors, labels, settings, records, storage, the console, parallel work and the hub."""
