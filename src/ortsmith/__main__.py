from ortsmith.cli.main import main

main()
