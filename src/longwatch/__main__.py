from longwatch.cli.main import main

main()
