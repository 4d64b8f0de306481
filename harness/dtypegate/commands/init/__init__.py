"""`dtypegate init`: finding a package's subjects, and writing them into the config."""
