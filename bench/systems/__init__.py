"""Raftcast and its peers, each as three local nodes and a client, behind the same few calls."""
