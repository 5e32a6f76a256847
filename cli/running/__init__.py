"""Running the user's commands: for a lock, for a task, and as a mirror's hooks."""
