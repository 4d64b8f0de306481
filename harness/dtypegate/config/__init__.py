"""Settings, from `[tool.dtypegate]`, a profile and the caller's own options."""
