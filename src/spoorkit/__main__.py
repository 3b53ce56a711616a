from spoorkit.cli.app import main

main()
