"""The `deskcrew` command: one module per subcommand, which `main` imports on demand."""
