from matins_cli.main import main

main()
