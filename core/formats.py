"""The format of what is stored: the data folder, its database, log entries and backups."""

# The highest that this release reads, and the one in which it stores.
FORMAT_VERSION = 2
# Assumed of a node, a client or a file that states no format.
FIRST_FORMAT = 1
