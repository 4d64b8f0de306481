"""What each command does, once its settings are gathered."""
