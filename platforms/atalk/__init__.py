"""aTalk: encrypted direct messages and Tasks."""
