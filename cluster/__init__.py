"""The replicated log. It orders and stores commands without knowing what they mean."""
