from rankfill.cli import main

main()
