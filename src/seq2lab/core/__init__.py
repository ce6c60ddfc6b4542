"""What every layer needs: atomic files, locks, devices, the registry and plugins."""
