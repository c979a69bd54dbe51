from pipetui.cli.main import main

main()
