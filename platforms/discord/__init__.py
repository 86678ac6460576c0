"""Discord, through Hermes's own adapter. Its shim is in `runtime/hermes/wrapped/`."""
