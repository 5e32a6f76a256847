"""The `raftcast` command."""
