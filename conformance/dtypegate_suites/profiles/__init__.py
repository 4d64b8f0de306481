"""Shipped configs for known libraries: each `NAME.toml` here is `--profile NAME`."""
