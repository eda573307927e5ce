from secfedner._cli.main import main

main()
