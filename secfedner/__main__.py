from secfedner.cli._main import main

main()
