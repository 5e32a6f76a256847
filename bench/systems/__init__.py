"""Raftcast and its peers, each as three local nodes and a client, behind the same few calls."""

from systems.base import System
from systems.etcd import Etcd
from systems.jetstream import JetStream
from systems.ours import Raftcast

SYSTEMS: dict[str, type[System]] = {each.name: each for each in (Raftcast, Etcd, JetStream)}
