"""The programs that `dtypegate mirror` prints. Neither of them imports dtypegate."""
