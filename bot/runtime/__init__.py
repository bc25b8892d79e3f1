"""Role entry points, the process supervisor, start-up checks and diagnostics."""
