from dtypegate.cli import main

main()
