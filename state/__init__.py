"""What documents, rooms and tokens build on: operations, the apply loop, migrations and paging."""
