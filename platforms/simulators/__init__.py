"""Loopback stand-ins for the services and for a model. They import none of our other code."""
