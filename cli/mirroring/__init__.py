"""What `raftcast mirror` does: one document to a file, or many to a folder."""
