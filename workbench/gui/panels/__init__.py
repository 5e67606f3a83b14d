"""The side panel with its forms, and the people list."""
