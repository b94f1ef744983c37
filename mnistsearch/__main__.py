from mnistsearch.cli import main

main()
