"""What every subject builds on: operations, the apply loop, migrations and paging."""
