from runexp.cli import main

main()
