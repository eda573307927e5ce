from secfedner.cli.main import main

main()
