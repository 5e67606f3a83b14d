"""Images, dataset layouts, splits and the sample database."""
