"""Config files as documents, and documents as config files."""
