"""Commands that configure a recorder and check it before deployment."""
