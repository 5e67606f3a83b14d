"""One importer per source format."""
