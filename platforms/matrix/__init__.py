"""Matrix: the client-server API, with end-to-end encryption in the extra `matrix`."""
