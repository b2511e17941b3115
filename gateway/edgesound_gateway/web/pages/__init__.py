"""The HTML pages. The application includes the `router` of each module."""
