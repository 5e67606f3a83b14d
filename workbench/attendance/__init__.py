"""The register: meetings, who attended them, and recording that from an appearance log."""
