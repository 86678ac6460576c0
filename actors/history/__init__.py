"""What was said in a chat: messages, files, names and the evidence picked from them."""
