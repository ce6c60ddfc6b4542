"""Sweeps and multiruns: plan the jobs, find their folders, run them, and state the result."""
