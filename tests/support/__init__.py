"""What the tests share: a simulated cluster, a real one, and ways to break both."""
