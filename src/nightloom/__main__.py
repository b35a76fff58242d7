from nightloom.cli.main import main

main()
