"""From a command line to checked settings: Hydra's entry, the schema, and messages for mistakes."""
