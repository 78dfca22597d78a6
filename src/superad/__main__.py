from superad.cli import main

main()
