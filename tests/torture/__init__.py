"""Random pipelines under random faults. docs/development.md describes `make torture`."""
