"""The one-page HTML report, and the tests of a model that it shows."""
