from lshdb.cli import main

main()
