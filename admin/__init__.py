"""The cluster as its operator sees it: status, settings, leadership and backups."""
