"""Keys, sealed rows, streamed files, boxes and signatures."""
